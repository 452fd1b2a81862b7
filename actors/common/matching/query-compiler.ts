import type { Clause } from '../../../protocol/messages/internal/shard.ts';
import { createSyntaxError } from '../../../protocol/query/lexer.ts';
import {
  hasWords,
  listPositiveLeaves,
  type ParsedQuery,
  type QueryLeaf,
  type QueryTree,
} from '../../../protocol/query/tree.ts';
import type { Analyser } from '../analysis/analyser.ts';
import {
  createCollectionClause,
  createDateClause,
  createLanguageClause,
  createLinkClause,
  createSiteClause,
  createTypeClause,
  getSearchableUrl,
  SCOPES,
} from '../analysis/filter-terms.ts';
import { createPrefixRange, WILDCARD } from '../analysis/terms.ts';
import { foldWord, isStopTerm } from '../analysis/token-filters.ts';
import { findLastWord, UNSPACED } from '../analysis/tokenizer.ts';
import { selectSnippetTerms, type WeightedTerm } from './snippet.ts';

type Filter = Extract<QueryLeaf, { type: 'filter' }>;

const MATCH_NONE: Clause = { type: 'or', clauses: [] };
/** Stop words are removed from plain text that has at least this many terms. */
const STOP_WORD_MIN_TERMS = 4;

const EXPECTED_FILTER_VALUES = {
  site: 'a host name, such as site:example.org',
  link: 'a URL, such as link:https://example.org/',
  lang: 'a language code, such as lang:ko',
  type: 'html, text or pdf',
  after: 'a date or a time, such as after:2026-01-31 or after:2026-01-31T09:00Z',
  before: 'a date or a time, such as before:2026-01-31 or before:2026-01-31T09:00Z',
  title: 'a word or a quoted phrase',
  url: 'a word or a part of a URL',
  collection: 'the name of a collection, such as collection:default',
};

/** Compiles a Boolean query to a clause over index terms. */
export function compileQuery(tree: QueryTree, analyser: Analyser): Clause {
  // Punctuation has no terms, so without this check `... -spam` would match nearly every page.
  if (!listPositiveLeaves(tree).some((leaf) => compileLeaf(leaf, analyser))) return MATCH_NONE;
  return compileSubtree(tree, analyser) ?? MATCH_NONE;
}

/** Compiles plain `text` to a disjunction of its terms. */
export function compilePlainText(text: string, analyser: Analyser): Clause {
  return createAnyTermClause(listQueryTerms(text, analyser));
}

export function createAnyTermClause(terms: string[]): Clause {
  return { type: 'or', clauses: [...new Set(terms)].map((term) => ({ type: 'term', term })) };
}

/** The terms to highlight in snippets for `query`. */
export function getHighlightTerms(query: ParsedQuery, analyser: Analyser): WeightedTerm[] {
  const terms = listRankedParts(query).flatMap((part) => listQueryTerms(part, analyser));
  return selectSnippetTerms([...new Set(terms)].map((term) => ({ term, weight: 1 })));
}

/** The trees and plain texts whose words rank a page. */
export function listRankedParts(query: ParsedQuery): (QueryTree | string)[] {
  if ('tree' in query) return [query.tree];
  return query.constraint ? [query.text, query.constraint] : [query.text];
}

/** The non-negated terms of `query`, in query order and including duplicates. */
export function listQueryTerms(query: QueryTree | string, analyser: Analyser): string[] {
  if (typeof query !== 'string') {
    return listQueryTexts(query).flatMap((text) => {
      const { terms, prefix } = analyseQueryText(text, analyser);
      return prefix ? [...terms, prefix + WILDCARD] : terms;
    });
  }
  const terms = analyser.listTerms(query);
  const contentTerms = terms.filter((term) => !isStopTerm(term));
  return terms.length >= STOP_WORD_MIN_TERMS && contentTerms.length > 0 ? contentTerms : terms;
}

/** The text of each non-negated leaf that has words. A prefix keeps its `*`. */
export function listQueryTexts(tree: QueryTree): string[] {
  return listPositiveLeaves(tree).flatMap((leaf) => (hasWords(leaf) ? getLeafText(leaf) : []));
}

/** Returns undefined if `leaf` has no terms, so that it is dropped from the query. */
export function compileLeaf(leaf: QueryLeaf, analyser: Analyser): Clause | undefined {
  if (leaf.type !== 'filter') return compileWords(getLeafText(leaf), '', analyser);
  const clause = compileFilter(leaf, analyser);
  if (!clause) throw createSyntaxError(`${leaf.name}: needs ${EXPECTED_FILTER_VALUES[leaf.name]}.`, leaf.position);
  return clause;
}

function getLeafText({ type, text }: QueryLeaf): string {
  if (type === 'prefix') return text + WILDCARD;
  return type === 'filter' ? text : `${text} `;
}

/** Like `compileQuery`, but returns undefined for a subtree without terms. */
export function compileSubtree(tree: QueryTree, analyser: Analyser): Clause | undefined {
  if (tree.type === 'not') {
    const clause = compileSubtree(tree.child, analyser);
    return clause && { type: 'not', clause };
  }
  if (!('children' in tree)) return compileLeaf(tree, analyser);
  const clauses = tree.children.flatMap((child) => compileSubtree(child, analyser) ?? []);
  return clauses.length > 1 ? { type: tree.type, clauses } : clauses[0];
}

function compileFilter({ name, text }: Filter, analyser: Analyser): Clause | undefined {
  switch (name) {
    case 'title':
      return compileWords(text, SCOPES.title, analyser);
    case 'url':
      return compileWords(getSearchableUrl(text), SCOPES.url, analyser);
    case 'site':
      return createSiteClause(text);
    case 'link':
      return createLinkClause(text);
    case 'collection':
      return createCollectionClause(text);
    case 'lang':
      return createLanguageClause(text);
    case 'type':
      return createTypeClause(text);
    default:
      return createDateClause(name, text);
  }
}

/** A word that the analyser splits, such as `index.html` or 검색엔진, is a phrase of its parts. */
function compileWords(text: string, scope: string, analyser: Analyser): Clause | undefined {
  const { terms, prefix } = analyseQueryText(text, analyser);
  const phrase = createPhraseClause(terms, scope);
  if (!prefix) return phrase;
  const range: Clause = { type: 'range', ...createPrefixRange(scope + prefix) };
  // Hangul is indexed without endings and with compounds split, so the prefix is also tried as an analysed phrase.
  const wordClause = /[가-힣]/.test(prefix) && createPhraseClause(analyser.listTerms(prefix), scope);
  const last: Clause = wordClause ? { type: 'or', clauses: [range, wordClause] } : range;
  return phrase ? { type: 'and', clauses: [phrase, last] } : last;
}

function createPhraseClause(terms: string[], scope: string): Clause | undefined {
  if (terms.length === 0) return undefined;
  if (terms.length === 1) return { type: 'term', term: scope + terms[0] };
  return { type: 'phrase', terms: terms.map((term) => scope + term) };
}

/** The terms of `text`. If it ends in `*`, its last word is returned as a folded `prefix` instead. */
function analyseQueryText(text: string, analyser: Analyser): { terms: string[]; prefix?: string } {
  const withoutWildcard = text.endsWith(WILDCARD) ? text.slice(0, -1) : '';
  const last = findLastWord(withoutWildcard);
  // Han and kana are indexed per character, so they need no prefix query.
  if (!last || UNSPACED.test(last)) return { terms: analyser.listTerms(text) };
  const folded = foldWord(last);
  const [prefix] = /[가-힣]+$|[^가-힣]*$/.exec(folded) as RegExpExecArray;
  const before = withoutWildcard.slice(0, -last.length) + folded.slice(0, folded.length - prefix.length);
  return { terms: analyser.listTerms(before), prefix };
}
