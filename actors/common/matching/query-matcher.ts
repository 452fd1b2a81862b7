import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { Clause } from '../../../protocol/messages/internal/shard.ts';
import {
  listPositiveLeaves,
  type ParsedQuery,
  printQuery,
  type QueryLeaf,
  type QueryTree,
  requiresWords,
} from '../../../protocol/query/tree.ts';
import type { Analyser } from '../analysis/analyser.ts';
import type { Document } from '../document/document.ts';
import { createClauseEvaluator } from './clause-evaluator.ts';
import { joinPassages, type MatchSummary, PassageFinder } from './passage-finder.ts';
import { compileLeaf, compilePlainText, getHighlightTerms, listRankedParts } from './query-compiler.ts';
import { MAX_SNIPPET_TERMS, type WeightedTerm } from './snippet.ts';

/** The fields of a page that an external engine returns. */
export interface ResultPreview {
  url: string;
  title: string;
  snippet: string;
  date?: number;
}

/** Why a page does not match. */
export interface Mismatch {
  /** A predicate that completes the sentence "It …". */
  text: string;
  /** A required term is missing, so the page might match if it was truncated or not rendered. */
  isMissingTerm: boolean;
}

/** Whether a page matches `leaf`, or undefined if that is unknown. */
type LeafEvaluator = (leaf: QueryLeaf, clause: Clause, isNegated: boolean) => boolean | undefined;

/** Three-valued result: true, undefined for unknown, or the leaf that causes the mismatch. */
type MatchResult = true | undefined | { leaf: QueryLeaf; isExcluded: boolean };

const TYPES_BY_EXTENSION: Record<string, Document['type']> = { pdf: 'pdf', txt: 'text', htm: 'html', html: 'html' };

/** Matches unindexed pages against one query, with the same analysis as the index. */
export class QueryMatcher {
  /** The terms to highlight and to rank by. */
  readonly terms: WeightedTerm[];
  /** The non-negated words of the query, in lower case and unstemmed. */
  readonly words: string[];
  /** The plain-text part of the query. A page must contain at least one of its words. */
  readonly #anyWordText: string | undefined;
  /** What a page must satisfy: the Boolean part of the query, and the filter. */
  readonly #trees: QueryTree[];
  readonly #filter: QueryTree | undefined;
  readonly #analyser: Analyser;
  readonly #passages: PassageFinder;
  readonly #clauses = new Map<QueryLeaf, Clause | undefined>();

  /** `filter` restricts the matches without affecting ranking. Throws a `syntax` error for an invalid filter value. */
  constructor(query: ParsedQuery, analyser: Analyser, filter?: QueryTree) {
    this.#analyser = analyser;
    this.#filter = filter;
    this.#trees = ['tree' in query ? query.tree : query.constraint, filter].filter((tree) => tree !== undefined);
    this.#anyWordText = 'text' in query && !requiresWords(query.constraint) ? query.text : undefined;
    this.terms = getHighlightTerms(query, analyser);
    const queryTexts = listRankedParts(query).flatMap((part) =>
      typeof part === 'string'
        ? part
        : listPositiveLeaves(part).map((leaf) => (leaf.type === 'filter' ? '' : leaf.text)),
    );
    this.words = [
      ...new Set(
        queryTexts
          .join(' ')
          .toLowerCase()
          .match(/[\p{L}\p{N}]{2,}/gu),
      ),
    ].slice(0, MAX_SNIPPET_TERMS);
    this.#passages = new PassageFinder(this.terms, this.words, analyser);
    for (const tree of this.#trees) this.#compileLeaves(tree);
  }

  /** Returns the reason that `document` does not match, or else its snippet and term frequencies. */
  matchDocument(url: string, document: Document): { mismatch: Mismatch } | { summary: MatchSummary } {
    const passages = this.#passages.find(document.text);
    // Without negations or filters, a match in the passages implies a match in the page, so the rest is not analysed.
    const excerpt = { title: document.title, text: joinPassages(passages), type: document.type, links: [] };
    const isPositiveOnly = !this.#trees.some(hasNegationOrFilter);
    const mismatch =
      isPositiveOnly && !this.#findDocumentMismatch(url, excerpt)
        ? undefined
        : this.#findDocumentMismatch(url, document);
    return mismatch ? { mismatch } : { summary: this.#passages.summarise(document, passages) };
  }

  /**
   * Returns the reason if a preview proves that its page does not match `part` (default: the whole query). A word in
   * the preview is on the page, but an absent one may be too. A missing date is a mismatch only if `requiresDate` is
   * set.
   */
  findPreviewMismatch(
    { url, title, snippet, date }: ResultPreview,
    part?: QueryTree,
    requiresDate = false,
  ): string | undefined {
    const children = (part ? [part, this.#filter ?? []].flat() : this.#trees).filter(hasNegationOrFilter);
    if (children.length === 0) return undefined;
    const type = TYPES_BY_EXTENSION[/\.(pdf|txt|html?)(?:[?#]|$)/i.exec(url)?.[1].toLowerCase() ?? ''];
    const matchesClause = createClauseEvaluator(url, { title, text: snippet, links: [], date, type }, this.#analyser);
    const isDated = requiresDate || date !== undefined;
    const isKnown = { collection: true, site: true, url: true, type: !!type, after: isDated, before: isDated };
    return this.#findMismatch({ type: 'and', children }, (leaf, clause, isNegated) => {
      // Only a negated word can prove a mismatch, so other words are not evaluated.
      if (leaf.type !== 'filter' || leaf.name === 'title') return (isNegated && matchesClause(clause)) || undefined;
      return leaf.name !== 'link' && leaf.name !== 'lang' && isKnown[leaf.name] ? matchesClause(clause) : undefined;
    })?.text;
  }

  #findDocumentMismatch(url: string, document: Document): Mismatch | undefined {
    const matchesClause = createClauseEvaluator(url, document, this.#analyser);
    if (this.#anyWordText !== undefined && !matchesClause(compilePlainText(this.#anyWordText, this.#analyser))) {
      return { text: formatMessage('query.noTerms'), isMissingTerm: true };
    }
    return this.#findMismatch({ type: 'and', children: this.#trees }, (_, clause) => matchesClause(clause));
  }

  #compileLeaves(tree: QueryTree): void {
    if (tree.type === 'not') this.#compileLeaves(tree.child);
    else if ('children' in tree) for (const child of tree.children) this.#compileLeaves(child);
    else this.#clauses.set(tree, compileLeaf(tree, this.#analyser));
  }

  #findMismatch(tree: QueryTree, evaluateLeaf: LeafEvaluator): Mismatch | undefined {
    const [result] = this.#evaluateTree(tree, /* isNegated */ false, evaluateLeaf);
    if (typeof result !== 'object') return undefined;
    const { leaf, isExcluded } = result;
    const leafText = leaf.type === 'word' ? `"${leaf.text}"` : printQuery(leaf);
    if (leaf.type === 'filter')
      return {
        text: isExcluded
          ? formatMessage('query.excludedByFilter', { filter: leafText })
          : formatMessage('query.outsideFilter', { filter: leafText }),
        isMissingTerm: false,
      };
    return {
      text: isExcluded
        ? formatMessage('query.excludedTerm', { term: leafText })
        : formatMessage('query.missingTerm', { term: leafText }),
      isMissingTerm: !isExcluded,
    };
  }

  /** Returns one result, or none for a subtree without terms, which is dropped from the query. */
  #evaluateTree(tree: QueryTree, isNegated: boolean, evaluateLeaf: LeafEvaluator): MatchResult[] {
    if (tree.type === 'not') return this.#evaluateTree(tree.child, !isNegated, evaluateLeaf);
    if (!('children' in tree)) {
      const clause = this.#clauses.get(tree);
      if (!clause) return [];
      const isMatch = evaluateLeaf(tree, clause, isNegated);
      return [isMatch === undefined ? undefined : isMatch !== isNegated || { leaf: tree, isExcluded: isNegated }];
    }
    const results = tree.children.flatMap((child) => this.#evaluateTree(child, isNegated, evaluateLeaf));
    const needsAll = (tree.type === 'and') !== isNegated;
    const decisive = results.find((result) => (needsAll ? typeof result === 'object' : result === true));
    if (decisive) return [decisive];
    return results.includes(undefined) ? [undefined] : results.slice(0, 1);
  }
}

function hasNegationOrFilter(tree: QueryTree): boolean {
  return 'children' in tree ? tree.children.some(hasNegationOrFilter) : tree.type === 'not' || tree.type === 'filter';
}
