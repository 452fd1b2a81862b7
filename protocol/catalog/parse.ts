import { MESSAGES, type MessageId, PLACEHOLDER } from './index.ts';

export interface ParsedMessage {
  id: MessageId;
  /** A parameter that is itself a message holds that message's English text. */
  parameters: Record<string, string>;
}

/** A template as `literals[0] names[0] literals[1] …`, without its final period. */
interface Pattern {
  id: MessageId;
  literals: string[];
  names: string[];
}

/** Messages quote page text, so these limits bound the work that any text can cause. */
const MAX_MESSAGE_LENGTH = 8192;
const MAX_SENTENCES_PER_MESSAGE = 5;
const MAX_SENTENCES = 24;
const MAX_DEPTH = 6;

/** The pattern with the most literal text comes first, as it is the most specific. */
const PATTERNS = Object.entries(MESSAGES)
  .map(([id, template]): Pattern => {
    const tokens = removeFinalPeriod(template).split(PLACEHOLDER);
    return {
      id: id as MessageId,
      literals: tokens.filter((_, index) => index % 2 === 0),
      names: tokens.filter((_, index) => index % 2 === 1),
    };
  })
  .sort((a, b) => b.literals.join('').length - a.literals.join('').length);

/** Recovers the id and parameters from the text of one message: the inverse of `formatMessage`. */
export function parseMessage(text: string, depth = 0): ParsedMessage | undefined {
  if (text.length > MAX_MESSAGE_LENGTH || depth > MAX_DEPTH) return undefined;
  const body = removeFinalPeriod(text);
  for (const pattern of PATTERNS) {
    const values = matchLiterals(pattern.literals, body);
    if (!values?.every((value, index) => isValidParameter(pattern, index, value, depth))) continue;
    const entries = pattern.names.map((name, index) => [name.replace('@', ''), values[index]]);
    return { id: pattern.id, parameters: Object.fromEntries(entries) };
  }
  return undefined;
}

/** Splits text into its catalog messages and the runs of other sentences between them. */
export function splitMessages(text: string): string[] {
  const sentences = text.split(/(?<=[.?]) /);
  if (sentences.length > MAX_SENTENCES) return [text];
  const parts: string[] = [];
  let unknownStart = 0;
  for (let start = 0; start < sentences.length;) {
    let end = Math.min(sentences.length, start + MAX_SENTENCES_PER_MESSAGE);
    while (end > start && !parseMessage(sentences.slice(start, end).join(' '))) end--;
    if (end === start) {
      start++;
      continue;
    }
    parts.push(sentences.slice(unknownStart, start).join(' '), sentences.slice(start, end).join(' '));
    start = end;
    unknownStart = end;
  }
  return [...parts, sentences.slice(unknownStart).join(' ')].filter(Boolean);
}

/** The text between the literals. Each inner literal matches at its first occurrence, without backtracking. */
function matchLiterals(literals: string[], text: string): string[] | undefined {
  const prefix = literals[0];
  const suffix = literals[literals.length - 1];
  if (literals.length === 1) return text === prefix ? [] : undefined;
  if (!text.startsWith(prefix) || !text.endsWith(suffix)) return undefined;
  const values: string[] = [];
  let offset = prefix.length;
  for (const literal of literals.slice(1, -1)) {
    const index = text.indexOf(literal, offset);
    if (index < 0) return undefined;
    values.push(text.slice(offset, index));
    offset = index + literal.length;
  }
  const end = text.length - suffix.length;
  return offset <= end ? [...values, text.slice(offset, end)] : undefined;
}

/** Rejects a value that runs on into the next message, or by which a short template would match unrelated text. */
function isValidParameter({ literals, names }: Pattern, index: number, value: string, depth: number): boolean {
  const hasSentenceBreak = value.includes('. ');
  if (names[index].startsWith('@')) {
    // Only a cause after a colon, a period or a bracket may be foreign text.
    const allowsForeignText = /(: |\. |\()$/.test(literals[index]) && !hasSentenceBreak;
    return allowsForeignText || parseMessage(value, depth + 1) !== undefined;
  }
  const quoted = literals[index].endsWith('"') ? `"${value}"` : value;
  return !hasSentenceBreak || /^"(?:[^"\\]|\\.)*"$/.test(quoted);
}

function removeFinalPeriod(text: string): string {
  return text.endsWith('.') ? text.slice(0, -1) : text;
}
