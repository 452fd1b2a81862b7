import { ALPHANUMERIC, SHORT_OPTION } from '../../../protocol/query/interpretation.ts';
import { normalisePunctuation, type Token, tokenise } from '../../../protocol/query/lexer.ts';
import { FILTERS, type FilterName, printQuery, type QueryLeaf } from '../../../protocol/query/tree.ts';
import {
  createCollectionClause,
  createDateClause,
  createLanguageClause,
  createLinkClause,
  createSiteClause,
  createTypeClause,
  getSearchableUrl,
} from '../../common/analysis/filter-terms.ts';

/** The usable parts of a query that has a syntax error. */
export interface RecoveredQuery {
  /** Plain text, for the match mode `any`. */
  text: string;
  /** The exclusions and filters, in the query language. Empty if there are none. */
  constraint: string;
}

/** A phrase must open at the start of a token and close at the end of one, so the quote of `27"` opens none. */
const PHRASE_OR_STRAY_QUOTE = /(?<![^\s(|&!:-])(?:("[^"]*")(?![\p{L}\p{N}])|")|(")/gu;
const EMPTY_FILTER = new RegExp(`(${FILTERS.join('|')}):(?="\\s*"|[\\s&|()]|$)`, 'gi');

/** Each returns a falsy value for a filter value that the broker would reject. */
const FILTER_VALIDATORS: Record<FilterName, (value: string) => unknown> = {
  site: createSiteClause,
  link: createLinkClause,
  lang: createLanguageClause,
  type: createTypeClause,
  collection: createCollectionClause,
  after: (value) => createDateClause('after', value),
  before: (value) => createDateClause('before', value),
  title: (value) => ALPHANUMERIC.test(value),
  url: (value) => ALPHANUMERIC.test(getSearchableUrl(value)),
};

/**
 * Splits any input into plain text and a constraint. The grouping of a malformed query is unknown, so every exclusion
 * and filter applies to the whole query, except that filters of one name with an OR between them are alternatives.
 */
export function recoverQuery(query: string): RecoveredQuery {
  const tokens = tokeniseLeniently(query);
  const words: string[] = [];
  /** A conjunction of disjunctions. */
  const clauses: string[][] = [];
  const lastClauseByFilter = new Map<FilterName, { clause: string[]; tokenIndex: number }>();
  /** For each open bracket, whether its contents are negated. */
  const groupNegations: boolean[] = [];
  let isNextNegated = false;
  let lastOrIndex = -1;

  for (const [tokenIndex, token] of tokens.entries()) {
    if (token.type === 'not') {
      if (!isOptionDash(token, tokens[tokenIndex + 1])) isNextNegated = !isNextNegated;
      continue;
    }
    const isNegated = isNextNegated !== (groupNegations.at(-1) ?? false);
    isNextNegated = false;
    if (token.type === 'open') groupNegations.push(isNegated);
    if (token.type === 'close') groupNegations.pop();
    if (token.type === 'or') lastOrIndex = tokenIndex;
    if (!isLeaf(token)) continue;

    const leaf = replaceInvalidFilter(token);
    if (isNegated) clauses.push([`!${printLeaf(leaf)}`]);
    else if (leaf.type !== 'filter') words.push(leaf.text);
    else {
      const previous = lastClauseByFilter.get(leaf.name);
      const clause = previous && previous.tokenIndex < lastOrIndex ? previous.clause : [];
      if (clause.length === 0) clauses.push(clause);
      clause.push(printLeaf(leaf));
      lastClauseByFilter.set(leaf.name, { clause, tokenIndex });
    }
  }
  const printedClauses = clauses.map((clause) => (clause.length > 1 ? `(${clause.join(' | ')})` : clause[0]));
  return { text: words.join(' '), constraint: [...new Set(printedClauses)].join(' ') };
}

/** Removes the two causes of a lexer error: a stray quote, and the colon of a filter without a value. */
function tokeniseLeniently(query: string): Token[] {
  const text = normalisePunctuation(query).replace(
    PHRASE_OR_STRAY_QUOTE,
    (_match, phrase?: string, innerQuote?: string) => phrase ?? (innerQuote ? ' ' : ''),
  );
  return tokenise(text.replace(EMPTY_FILTER, '$1 '));
}

function isOptionDash(token: Token, next: Token | undefined): boolean {
  return token.text === '-' && next?.type === 'word' && SHORT_OPTION.test(next.text);
}

function isLeaf(token: Token): token is QueryLeaf {
  return ['word', 'phrase', 'prefix', 'filter'].includes(token.type);
}

/** A filter with an invalid value, such as `type:error`, becomes text. */
function replaceInvalidFilter(leaf: QueryLeaf): QueryLeaf {
  if (leaf.type !== 'filter' || FILTER_VALIDATORS[leaf.name](leaf.text)) return leaf;
  return { type: 'phrase', text: `${leaf.name} ${leaf.text}`, position: leaf.position };
}

/** A filter value is always quoted, since it may contain an operator character. */
function printLeaf(leaf: QueryLeaf): string {
  return leaf.type === 'filter' ? `${leaf.name}:"${leaf.text}"` : printQuery(leaf);
}
