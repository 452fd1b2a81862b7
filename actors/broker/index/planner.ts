import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { Plan } from '../../../protocol/messages/internal/shard.ts';
import { createSyntaxError } from '../../../protocol/query/lexer.ts';
import { parseFilter } from '../../../protocol/query/parser.ts';
import {
  isDateFilter,
  listPositiveLeaves,
  type QueryLeaf,
  type QueryTree,
  requiresWords,
} from '../../../protocol/query/tree.ts';
import type { Analyser } from '../../common/analysis/analyser.ts';
import { isWordTerm, WILDCARD } from '../../common/analysis/terms.ts';
import { isStopTerm } from '../../common/analysis/token-filters.ts';
import {
  compileQuery,
  compileSubtree,
  createAnyTermClause,
  listQueryTerms,
  listQueryTexts,
} from '../../common/matching/query-compiler.ts';

const BIGRAM_WEIGHT = 0.5;
/** Short queries tend to be navigational, so the boost falls linearly to 0 between 3 and 6 terms. */
const MAX_NAVIGATIONAL_BOOST = 3;
const NAVIGATIONAL_TERM_COUNT = 3;
const MAX_PAIRS = 32;
/** Limits the prefixes and date filters of a query, since each scans a range of terms. */
const MAX_RANGES = 32;

/** Compiles a Boolean query into a `Plan`. Every positive word also contributes to the score. */
export function planQuery(tree: QueryTree, analyser: Analyser): Plan {
  analyser.trimCache();
  checkRangeCount(tree);
  const bigrams = extractBigrams(listQueryTexts(tree).join(' '), analyser);
  return { match: compileQuery(tree, analyser), ...createRanking(listQueryTerms(tree, analyser), bigrams) };
}

/** Plans plain text: a page matches if it satisfies `constraint` and has any of the words, or those of `constraint`. */
export function planText(text: string, analyser: Analyser, constraint?: QueryTree): Plan {
  analyser.trimCache();
  const terms = listQueryTerms(text, analyser);
  const isKept = (bigram: string): boolean => !isStopTerm(bigram.slice(1)) || terms.includes(bigram.slice(1));
  const bigrams = extractBigrams(text, analyser).filter(isKept);
  if (!constraint || !requiresWords(constraint)) {
    return addConstraint({ match: createAnyTermClause(terms), ...createRanking(terms, bigrams) }, constraint, analyser);
  }
  checkRangeCount(constraint);
  const allBigrams = [...bigrams, ...extractBigrams(listQueryTexts(constraint).join(' '), analyser)];
  return {
    match: compileQuery(constraint, analyser),
    ...createRanking([...terms, ...listQueryTerms(constraint, analyser)], allBigrams),
  };
}

/** Restricts `plan` to the pages that also match `filter`. */
export function addFilter(plan: Plan, filter: string | undefined, analyser: Analyser): Plan {
  return addConstraint(plan, filter === undefined ? undefined : parseFilter(filter), analyser);
}

function addConstraint(plan: Plan, tree: QueryTree | undefined, analyser: Analyser): Plan {
  if (tree) checkRangeCount(tree);
  const clause = tree && compileSubtree(tree, analyser);
  return clause ? { ...plan, match: { type: 'and', clauses: [plan.match, clause] } } : plan;
}

function extractBigrams(text: string, analyser: Analyser): string[] {
  const { bigrams, bigramCount } = analyser.analyse(text);
  return analyser.vocabulary.getTerms(bigrams, bigramCount);
}

/** Builds `rank` (the weighted terms that score a page) and `pairs`. A repeated term's weights are summed. */
function createRanking(terms: string[], bigrams: string[]): Omit<Plan, 'match'> {
  const weights = new Map<string, number>();
  for (const term of terms) weights.set(term, (weights.get(term) ?? 0) + 1);
  for (const bigram of bigrams) weights.set(bigram, (weights.get(bigram) ?? 0) + BIGRAM_WEIGHT);
  const order = [...weights.keys()];
  const pairs: Plan['pairs'] = [];
  for (let index = 1; index < terms.length && pairs.length < MAX_PAIRS; index++) {
    const [first, second] = [terms[index - 1], terms[index]];
    if (first !== second && isWordTerm(first) && isWordTerm(second)) {
      pairs.push([order.indexOf(first), order.indexOf(second)]);
    }
  }
  const navigationalBoost =
    MAX_NAVIGATIONAL_BOOST * Math.min(1, Math.max(0, 2 - terms.length / NAVIGATIONAL_TERM_COUNT));
  return {
    rank: [...weights].map(([term, weight]) => ({ term, weight })),
    pairs,
    navigationalBoost,
    language: getQueryLanguage(terms),
  };
}

/** Infers the language from the script, which ranks translations of a page that share names and code. */
function getQueryLanguage(terms: string[]): string | undefined {
  const text = terms.join('');
  if (/[가-힣]/.test(text)) return 'ko';
  return /^[\0-\x7f]*$/.test(text) ? 'en' : undefined;
}

function checkRangeCount(tree: QueryTree): void {
  const isRange = (leaf: QueryLeaf): boolean =>
    leaf.type === 'filter' ? isDateFilter(leaf) || leaf.text.endsWith(WILDCARD) : leaf.type === 'prefix';
  const negatedLeaves = listPositiveLeaves(tree, false);
  const excess = [...listPositiveLeaves(tree), ...negatedLeaves].filter(isRange)[MAX_RANGES];
  if (excess) throw createSyntaxError(formatMessage('query.tooManyRanges', { limit: MAX_RANGES }), excess.position);
}
