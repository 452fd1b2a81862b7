import { KachiError } from '../errors.ts';
import { normalisePunctuation, type Token, tokenise } from './lexer.ts';
import { parseTokens } from './parser.ts';
import { FILTERS, hasWords, listPositiveLeaves, type ParsedQuery, type QueryLeaf, type QueryTree } from './tree.ts';

/** One way to search for a query in the match mode `auto`. */
export interface Interpretation {
  parsed: ParsedQuery;
  relaxed: boolean;
  syntaxError?: { message: string; position: number };
}

/** Whether a page that the caller may read has `text` as a phrase. */
export type PhraseLookup = (text: string) => Promise<boolean>;

/** A query with this many bare words is a sentence. */
const MIN_SENTENCE_WORDS = 8;
/** With this many words for each lower-case `and`, it is a conjunction of prose and not an operator. */
const WORDS_PER_CONJUNCTION = 4;
/** Bounds the phrase lookups of each kind that one query causes. */
const MAX_LOOKUPS = 8;

const FINAL_QUESTION_MARKS = /(?<!\?)\?+$/;
export const ALPHANUMERIC = /[\p{L}\p{N}]/u;
export const SHORT_OPTION = /^[a-z][.,;:'?]*$/i;
const UPPER_CASE_WORD = /^\p{Lu}\P{Ll}*$/u;
/** Input with `&`, `|`, a filter or a `-word` is meant as a query, so its syntax errors are reported. */
const QUERY_SYNTAX = new RegExp(
  `[&|]|(?:^|[\\s(!-])(?:${FILTERS.join('|')}):\\S|(?:^|[\\s(])-(?![a-z](?![\\p{L}\\p{N}]))[\\p{L}\\p{N}"(]`,
  'iu',
);

/** The interpretations of `query`, strictest first. The caller takes the next only if the last one found nothing. */
export async function* interpretQuery(query: string, hasPhrase: PhraseLookup): AsyncGenerator<Interpretation> {
  const input = normalisePunctuation(query).trimEnd();
  const text = input.replace(FINAL_QUESTION_MARKS, '') || input;
  let tokens: Token[];
  try {
    tokens = tokenise(text).filter((_, index, all) => !isOptionDash(all[index], all[index + 1]));
    parseTokens(tokens);
  } catch (error) {
    if (!(error instanceof KachiError) || QUERY_SYNTAX.test(text) || !ALPHANUMERIC.test(text)) throw error;
    const syntaxError = { message: error.message, position: error.position ?? 0 };
    return yield { parsed: { text: query }, relaxed: true, syntaxError };
  }

  const literalNots = await findLiteralNots(tokens, hasPhrase);
  const wordCount = tokens.filter(isWord).length;
  const isSentence = text !== input || wordCount >= MIN_SENTENCE_WORDS;
  const strictTokens = replaceWithWords(tokens, literalNots);
  const looseTokens = isSentence ? replaceWithWords(strictTokens, findConjunctions(strictTokens)) : strictTokens;
  const looseTree = parseTokens(looseTokens);
  const ands = looseTokens.filter(isAndOfWords);
  const isAllRequired = ands.some(({ text }) => text !== 'and') || wordCount < WORDS_PER_CONJUNCTION * ands.length;
  const { words, required } = splitBareWords(looseTree, isAllRequired);
  const isRelaxable = words.length > 0 && listPositiveLeaves(looseTree).filter(hasWords).length > 1;
  if (!isSentence || !isRelaxable)
    yield { parsed: { tree: parseTokens(strictTokens) }, relaxed: literalNots.length > 0 };
  if (!isRelaxable) return;
  yield createRelaxedInterpretation(words, required);

  // A pasted error message quotes user-specific names, so phrases that no page contains become optional words.
  if (words.length < 2) return;
  const phrases = required.filter((part): part is QueryLeaf => part.type === 'phrase');
  const unknown = await filterAsync(phrases, async (phrase) => !(await hasPhrase(phrase.text)));
  if (unknown.length === 0) return;
  yield createRelaxedInterpretation([...words, ...unknown], [...new Set(required).difference(new Set(unknown))]);
}

function createRelaxedInterpretation(words: QueryLeaf[], required: QueryTree[]): Interpretation {
  const constraint: QueryTree | undefined = required.length > 0 ? { type: 'and', children: required } : undefined;
  return { parsed: { text: words.map(({ text }) => text).join(' '), constraint }, relaxed: true };
}

function replaceWithWords(tokens: Token[], operators: Token[]): Token[] {
  const replaced = new Set(operators);
  return tokens.map((token) =>
    replaced.has(token) ? { ...token, type: 'word', text: token.text.toLowerCase() } : token,
  );
}

function isPhraseOrFilter({ type }: Token): boolean {
  return type === 'phrase' || type === 'filter';
}

function isWord(node: Token | QueryTree): node is QueryLeaf {
  return node.type === 'word' && ALPHANUMERIC.test(node.text);
}

/** The dash of `grep -r`. */
function isOptionDash(token: Token, next: Token | undefined): boolean {
  return token.type === 'not' && token.text === '-' && next?.type === 'word' && SHORT_OPTION.test(next.text);
}

/** Each `NOT` that is part of a known phrase in capitals, such as `IS NOT NULL`. */
async function findLiteralNots(tokens: Token[], hasPhrase: PhraseLookup): Promise<Token[]> {
  const candidates = tokens.flatMap((token, index) => {
    const next = tokens[index + 1];
    const isCandidate = token.type === 'not' && token.text === 'NOT' && next.type === 'word';
    return isCandidate && UPPER_CASE_WORD.test(next.text) ? { token, phrase: `NOT ${next.text}` } : [];
  });
  const phrases = await filterAsync([...new Set(candidates.map(({ phrase }) => phrase))], hasPhrase);
  return candidates.flatMap(({ token, phrase }) => (phrases.includes(phrase) ? token : []));
}

/** Each lower-case `and`, `or` or `and not` that is outside brackets and has no phrase or filter as an operand. */
function findConjunctions(tokens: Token[]): Token[] {
  let depth = 0;
  return tokens.flatMap(({ type, text }, index) => {
    depth += Number(type === 'open') - Number(type === 'close');
    if (depth > 0 || text !== type || (type !== 'and' && type !== 'or')) return [];
    const end = index + (type === 'and' && tokens[index + 1].type === 'not' ? 2 : 1);
    if (isPhraseOrFilter(tokens[index - 1]) || isPhraseOrFilter(tokens[end])) return [];
    return tokens.slice(index, end).filter((token) => token.text === token.type);
  });
}

/** An AND that is not part of AND NOT, and does not join two phrases or filters. */
const isAndOfWords = ({ type }: Token, index: number, all: Token[]): boolean =>
  type === 'and' && all[index + 1].type !== 'not' && ![all[index - 1], all[index + 1]].every(isPhraseOrFilter);

/** Separates the bare words, which are joined by an implicit AND, from the parts that are always required. */
function splitBareWords(tree: QueryTree, isAllRequired: boolean): { words: QueryLeaf[]; required: QueryTree[] } {
  if (isAllRequired) return { words: [], required: [tree] };
  if (tree.type === 'word') return { words: isWord(tree) ? [tree] : [], required: [] };
  if (!('children' in tree)) return { words: [], required: [tree] };
  const parts = tree.children.map((child) => splitBareWords(child, false));
  const words = parts.flatMap((part) => part.words);
  if (tree.type === 'and') return { words, required: parts.flatMap((part) => part.required) };
  // An alternative without a phrase would have no required part, so the whole disjunction stays required.
  if (!parts.every(({ required }) => required.some(({ type }) => type === 'phrase'))) return splitBareWords(tree, true);
  const children = parts.map(({ required }): QueryTree => ({ type: 'and', children: required }));
  return { words, required: [{ type: 'or', children }] };
}

async function filterAsync<T>(items: T[], predicate: (item: T) => Promise<boolean>): Promise<T[]> {
  const results = await Promise.all(items.slice(0, MAX_LOOKUPS).map(predicate));
  return items.filter((_, index) => results[index]);
}
