import { formatMessage } from '../../../protocol/catalog/index.ts';
import {
  hasWords,
  listPositiveLeaves,
  type ParsedQuery,
  printQuery,
  type QueryLeaf,
  type QueryTree,
  requiresWords,
} from '../../../protocol/query/tree.ts';

/** The query operators that an engine supports. */
export interface EngineSyntax {
  /** `groups` is all of Boolean logic. `flat` is OR between single terms. */
  or?: 'groups' | 'flat';
  phrase?: boolean;
  /** `-word`, or NOT where there are groups. */
  not?: boolean;
  prefix?: boolean;
  /** The engine's prefix for each filter that it supports. */
  filters?: { site?: string; title?: string; url?: string; link?: string };
  /** Exclusions and the site filter are sent as separate request parameters. */
  hasSeparateParameters?: boolean;
  /** The engine supports Kachi's query language. */
  isNative?: boolean;
}

export const SYNTAXES = {
  words: {},
  web: { phrase: true, not: true, filters: { site: 'site:' } },
  boolean: { or: 'groups', phrase: true, not: true },
} satisfies Record<string, EngineSyntax>;

export interface Literal {
  leaf: QueryLeaf;
  isNegated: boolean;
}

/** A query in negation normal form: only leaves are negated. */
export type Formula = Literal | { type: 'and' | 'or'; parts: Formula[] };

/** One query to send to an engine. A disjunction takes several if the engine lacks OR. */
export interface Branch {
  text: string;
  /** Unset for plain text, whose words are optional. */
  formula?: Formula;
  /** The condition that the branch's hits must satisfy. `text` may express only a part of it. */
  tree?: QueryTree;
  excluded?: string;
  site?: string;
}

export interface Translation {
  branches: Branch[];
  /** Set if the branches do not cover the whole query. */
  warning?: string;
}

export const MAX_BRANCHES = 8;

/** Translates `query` and `filter` into engine queries whose combined hits are a superset of the matches. */
export function translateQuery(query: ParsedQuery, syntax: EngineSyntax, filter?: QueryTree): Translation {
  if ('text' in query && !query.constraint && !filter) {
    const text = syntax.isNative ? query.text : stripOperators(query.text);
    return { branches: text ? [{ text }] : [] };
  }
  const queryTree = 'tree' in query ? query.tree : createTextTree(query.text, query.constraint, syntax);
  if (!queryTree) return { branches: [] };
  const tree: QueryTree = filter ? { type: 'and', children: [queryTree, filter] } : queryTree;
  const fullFormula = toNegationNormalForm(tree, /* isNegated */ false);
  if (syntax.isNative) return { branches: [{ text: printQuery(tree), formula: fullFormula, tree }] };
  const formula =
    syntax.or === 'groups' && !requiresLinkFilter(fullFormula) ? relaxFormula(fullFormula, syntax) : undefined;
  if (formula) return { branches: [{ text: printFormula(formula, syntax), formula, tree }] };

  const conjunctions = toDisjunctiveNormalForm(fullFormula);
  const branches = conjunctions.slice(0, MAX_BRANCHES).map((literals) => createBranch(literals, syntax));
  const supportedBranches = branches.filter((branch) => branch !== undefined);
  if (
    syntax.or === 'flat' &&
    supportedBranches.length > 1 &&
    supportedBranches.length === conjunctions.length &&
    supportedBranches.every(isSingleTerm)
  ) {
    return { branches: [{ text: supportedBranches.map(({ text }) => text).join(' OR '), tree }] };
  }
  if (conjunctions.length > MAX_BRANCHES) {
    return { branches: supportedBranches, warning: formatMessage('engine.noDisjunction', { limit: MAX_BRANCHES }) };
  }
  if (supportedBranches.length === conjunctions.length) return { branches: supportedBranches };
  return {
    branches: supportedBranches,
    warning: formatMessage(supportedBranches.length > 0 ? 'engine.partlyUnsupportedQuery' : 'engine.unsupportedQuery'),
  };
}

/**
 * Combines plain text with `constraint`. An engine with Boolean operators gets a disjunction of the words. Any other
 * gets them unchanged, as for plain text.
 */
function createTextTree(text: string, constraint: QueryTree | undefined, syntax: EngineSyntax): QueryTree | undefined {
  const words = stripOperators(text.replace(/[&|()]/g, ' '))
    .split(' ')
    .filter((word) => /[\p{L}\p{N}]/u.test(word))
    // Quotes keep Kachi's own lexer from reading `site:x` or `x*` as an operator.
    .map(
      (word): QueryLeaf => ({
        type: syntax.isNative && /[:*]|[^\0-~\p{L}]/u.test(word) ? 'phrase' : 'word',
        text: word,
        position: 0,
      }),
    );
  if (words.length === 0) return requiresWords(constraint) ? constraint : undefined;
  // With the required words among the alternatives, the bare ones only rank.
  const alternatives = [
    ...words,
    ...(constraint && requiresWords(constraint) ? listPositiveLeaves(constraint).filter(hasWords) : []),
  ];
  const optional: QueryTree[] =
    syntax.isNative || syntax.or === 'groups' ? [{ type: 'or', children: alternatives }] : words;
  return { type: 'and', children: constraint ? [...optional, constraint] : optional };
}

const isSingleTerm = ({ formula }: Branch): boolean => formula !== undefined && 'leaf' in formula;

function toNegationNormalForm(tree: QueryTree, isNegated: boolean): Formula {
  if (tree.type === 'not') return toNegationNormalForm(tree.child, !isNegated);
  if (!('children' in tree)) return { leaf: tree, isNegated };
  const type = (tree.type === 'and') === isNegated ? 'or' : 'and';
  return { type, parts: tree.children.map((child) => toNegationNormalForm(child, isNegated)) };
}

/** The conjunctions of `formula`. Their number can be exponential, so at most `MAX_BRANCHES + 1` are returned. */
function toDisjunctiveNormalForm(formula: Formula): Literal[][] {
  if ('leaf' in formula) return [[formula]];
  const parts = formula.parts.map(toDisjunctiveNormalForm);
  if (formula.type === 'or') return parts.flat().slice(0, MAX_BRANCHES + 1);
  return parts.reduce((product, part) =>
    product.flatMap((left) => part.map((right) => left.concat(right))).slice(0, MAX_BRANCHES + 1),
  );
}

/** A positive `link:` cannot be dropped from the query, since snippets do not show links to check it against. */
function requiresLinkFilter(formula: Formula): boolean {
  return 'leaf' in formula ? !formula.isNegated && isFilter(formula, 'link') : formula.parts.some(requiresLinkFilter);
}

function isFilter({ leaf }: Literal, name: string): boolean {
  return leaf.type === 'filter' && leaf.name === name;
}

function createBranch(literals: Literal[], syntax: EngineSyntax): Branch | undefined {
  if (!syntax.filters?.link && literals.some(requiresLinkFilter)) return undefined;
  const supportedLiterals = literals.flatMap((literal) => relaxLiteral(literal, syntax) ?? []);
  const parameterLiterals = syntax.hasSeparateParameters
    ? supportedLiterals.filter((literal) => literal.isNegated || isFilter(literal, 'site'))
    : [];
  const textLiterals = supportedLiterals.filter((literal) => !parameterLiterals.includes(literal));
  if (textLiterals.every(({ isNegated }) => isNegated)) return undefined;
  return {
    text: textLiterals.map((literal) => (literal.isNegated ? '-' : '') + printLeaf(literal.leaf, syntax)).join(' '),
    formula: supportedLiterals.length === 1 ? supportedLiterals[0] : { type: 'and', parts: supportedLiterals },
    tree: {
      type: 'and',
      children: literals.map(({ leaf, isNegated }) => (isNegated ? { type: 'not', child: leaf } : leaf)),
    },
    excluded: parameterLiterals
      .flatMap(({ leaf, isNegated }) => (isNegated && leaf.type === 'word' ? leaf.text : []))
      .join(' '),
    site: parameterLiterals.find(({ isNegated }) => !isNegated)?.leaf.text,
  };
}

/** Weakens `formula` to what `syntax` supports, without losing a match. Undefined if nothing remains. */
function relaxFormula(formula: Formula, syntax: EngineSyntax): Formula | undefined {
  if ('leaf' in formula) return relaxLiteral(formula, syntax);
  const parts = formula.parts.flatMap((part) => relaxFormula(part, syntax) ?? []);
  if (formula.type === 'or' && parts.length < formula.parts.length) return undefined;
  return parts.length > 1 ? { type: formula.type, parts } : parts[0];
}

/** A positive literal may be weakened. A negated one may not, since it would then exclude valid hits. */
function relaxLiteral({ leaf, isNegated }: Literal, syntax: EngineSyntax): Literal | undefined {
  if ((isNegated && !syntax.not) || !stripOperators(leaf.text)) return undefined;
  const relaxLeaf = (relaxedLeaf: QueryLeaf): Literal | undefined =>
    isNegated ? undefined : { leaf: relaxedLeaf, isNegated };
  if (leaf.type === 'phrase' && !syntax.phrase) return relaxLeaf(leaf);
  if (leaf.type !== 'filter') return { leaf, isNegated };
  if (!(leaf.name in (syntax.filters ?? {}))) {
    const type = /\s/.test(leaf.text) ? 'phrase' : 'word';
    return leaf.name === 'title' ? relaxLeaf({ type, text: leaf.text, position: leaf.position }) : undefined;
  }
  const host = leaf.name === 'site' ? leaf.text.replace(/^=?(https?:\/\/)?(\*?\.)?|(:\d+)?(\/.*)?$/gi, '') : leaf.text;
  return host === leaf.text ? { leaf, isNegated } : relaxLeaf({ ...leaf, text: host });
}

function printFormula(formula: Formula, syntax: EngineSyntax, isNested = false): string {
  if ('leaf' in formula) return (formula.isNegated ? 'NOT ' : '') + printLeaf(formula.leaf, syntax);
  const text = formula.parts
    .map((part) => printFormula(part, syntax, /* isNested */ true))
    .join(` ${formula.type.toUpperCase()} `);
  return isNested ? `(${text})` : text;
}

function printLeaf(leaf: QueryLeaf, syntax: EngineSyntax): string {
  const words = stripOperators(leaf.text);
  const quoteIfNeeded = (isNeeded: boolean): string => (isNeeded && syntax.phrase ? `"${words}"` : words);
  if (leaf.type === 'filter') {
    return syntax.filters?.[leaf.name as keyof EngineSyntax['filters']] + quoteIfNeeded(/\s/.test(words));
  }
  if (leaf.type === 'prefix' && syntax.prefix) return `${words}*`;
  // Unquoted, `insource:x` would be one of the engine's own filters.
  return quoteIfNeeded(leaf.type === 'phrase' || /[:()\s]/.test(words));
}

/** Removes what an engine would parse as an operator or a command, such as SearXNG's `!engine` and `<timeout`. */
function stripOperators(text: string): string {
  return text
    .replace(/["\\\u201c-\u201f\p{Cc}]/gu, ' ')
    .replace(/(?<=^|\s)[-+!:<?~]+/g, '')
    .replace(/\b(?:AND|OR|NOT)\b/g, (word) => word.toLowerCase())
    .replace(/\s+/g, ' ')
    .trim();
}
