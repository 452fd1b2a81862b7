import { formatMessage } from '../catalog/index.ts';
import { KachiError } from '../errors.ts';
import { FILTERS, type FilterName, type QueryLeaf } from './tree.ts';

export type Operator = 'and' | 'or' | 'not' | 'open' | 'close';
export type Token = QueryLeaf | { type: Operator; text: string; position: number };

const SYMBOLS: Record<string, Operator> = { '&': 'and', '|': 'or', '!': 'not', '(': 'open', ')': 'close' };
const KEYWORDS = new Map<string, Operator>([
  ['AND', 'and'],
  ['OR', 'or'],
  ['NOT', 'not'],
]);

const SPACE = /\s+/y;
// `&&` and `||` are accepted as aliases of `&` and `|`.
const SYMBOL = /&&?|\|\|?|[!()]/y;
// A dash directly before an operand negates it; `--force` and a dash between spaces are text.
const MINUS = /-(?=[^\s\-&|)])/y;
// Empty brackets belong to the word, as in `printf()`.
const WORD = /(?:[^\s&|()"]|(?<=[^\s&|(])\(\))+/y;
const FILTER = new RegExp(`(${FILTERS.join('|')}):`, 'iy');
// A URL may hold `&` and balanced brackets.
const URL_VALUE = /(?:[^\s|()"]|\([^\s()]*\))+/y;

export function createSyntaxError(message: string, position: number): KachiError {
  return new KachiError('syntax', message, { position });
}

/** Converts curly quotes and full-width ASCII to plain ASCII, one character for one, so that offsets are preserved. */
export function normalisePunctuation(query: string): string {
  return query
    .replace(/[\u201c-\u201f]/g, '"')
    .replace(/[\uff01-\uff5e]/g, (character) => String.fromCharCode(character.charCodeAt(0) - 0xfee0));
}

export function tokenise(query: string): Token[] {
  const text = normalisePunctuation(query);
  const tokens: Token[] = [];
  let offset = 0;

  function consume(pattern: RegExp): string | undefined {
    pattern.lastIndex = offset;
    const found = pattern.exec(text)?.[0];
    offset += found?.length ?? 0;
    return found;
  }

  function consumeQuoted(): string | undefined {
    if (text[offset] !== '"') return undefined;
    const end = text.indexOf('"', offset + 1);
    if (end < 0) throw createSyntaxError(formatMessage('query.unclosedQuote'), offset);
    const quoted = text.slice(offset + 1, end);
    offset = end + 1;
    return quoted;
  }

  function consumeFilter(position: number): Token | undefined {
    const name = consume(FILTER)?.slice(0, -1).toLowerCase() as FilterName | undefined;
    if (!name) return undefined;
    const value = consumeQuoted() ?? consume(name === 'link' || name === 'url' ? URL_VALUE : WORD);
    if (!value?.trim()) throw createSyntaxError(formatMessage('query.missingFilterValue', { name }), position);
    return { type: 'filter', name, text: value, position };
  }

  function consumeToken(position: number): Token {
    const symbol = consume(SYMBOL);
    if (symbol) return { type: SYMBOLS[symbol[0]], text: symbol, position };
    if (consume(MINUS)) return { type: 'not', text: '-', position };
    const phrase = consumeQuoted();
    if (phrase !== undefined) return { type: 'phrase', text: phrase, position };
    return consumeFilter(position) ?? createWordToken(consume(WORD) ?? '', position);
  }

  for (consume(SPACE); offset < text.length; consume(SPACE)) tokens.push(consumeToken(offset));
  return readLowerCaseOperators(tokens);
}

function createWordToken(text: string, position: number): Token {
  const keyword = KEYWORDS.get(text);
  if (keyword) return { type: keyword, text, position };
  if (/[^*]\*$/.test(text)) return { type: 'prefix', text: text.slice(0, -1), position };
  return { type: 'word', text, position };
}

/** `and` and `or` are operators only between two operands, and `not` only after "and". */
function readLowerCaseOperators(tokens: Token[]): Token[] {
  for (const [index, token] of tokens.entries()) {
    const previous = tokens[index - 1];
    if (token.type !== 'word' || !previous || !startsOperand(tokens[index + 1])) continue;
    const { text } = token;
    const isBinary = (text === 'and' || text === 'or') && endsOperand(previous);
    if (isBinary || (text === 'not' && previous.type === 'and' && /^and$/i.test(previous.text))) {
      tokens[index] = { ...token, type: text };
    }
  }
  return tokens;
}

export function startsOperand(token: Token | undefined): boolean {
  return token !== undefined && token.type !== 'and' && token.type !== 'or' && token.type !== 'close';
}

function endsOperand(token: Token): boolean {
  return token.type !== 'and' && token.type !== 'or' && token.type !== 'not' && token.type !== 'open';
}
