export const FILTERS = ['site', 'title', 'url', 'link', 'lang', 'type', 'after', 'before', 'collection'] as const;
export type FilterName = (typeof FILTERS)[number];

/** A leaf keeps the user's text and its offset in the query. The analyser converts the text to terms. */
export type QueryLeaf =
  | { type: 'word' | 'phrase' | 'prefix'; text: string; position: number }
  | { type: 'filter'; name: FilterName; text: string; position: number };

export type QueryTree = QueryLeaf | { type: 'and' | 'or'; children: QueryTree[] } | { type: 'not'; child: QueryTree };

/**
 * A query once its match mode is applied: a Boolean tree, or plain text whose words are optional. A page matches
 * the text if it satisfies `constraint` and, unless that requires words of its own, has any of the words.
 */
export type ParsedQuery = { tree: QueryTree } | { text: string; constraint?: QueryTree };

/** Whether the leaf searches the words of a page, as opposed to its metadata. */
export function hasWords(leaf: QueryLeaf): boolean {
  return leaf.type !== 'filter' || leaf.name === 'title';
}

/** Whether every page that matches `tree` has one of its positive words. */
export function requiresWords(tree: QueryTree | undefined): boolean {
  if (!tree || tree.type === 'not') return false;
  if (!('children' in tree)) return hasWords(tree) && /[\p{L}\p{N}]/u.test(tree.text);
  return tree.type === 'and' ? tree.children.some(requiresWords) : tree.children.every(requiresWords);
}

export function isDateFilter(leaf: QueryLeaf): boolean {
  return leaf.type === 'filter' && (leaf.name === 'after' || leaf.name === 'before');
}

/** The leaves under an even number of negations, or under an odd number if `isPositive` is false. */
export function listPositiveLeaves(tree: QueryTree, isPositive = true): QueryLeaf[] {
  if (tree.type === 'not') return listPositiveLeaves(tree.child, !isPositive);
  if ('children' in tree) return tree.children.flatMap((child) => listPositiveLeaves(child, isPositive));
  return isPositive ? [tree] : [];
}

/** Formats `tree` in the query language, with brackets around every group. */
export function printQuery(tree: QueryTree): string {
  switch (tree.type) {
    case 'word':
      return tree.text;
    case 'phrase':
      return `"${tree.text}"`;
    case 'prefix':
      return `${tree.text}*`;
    case 'filter':
      return `${tree.name}:${needsQuotes(tree.name, tree.text) ? `"${tree.text}"` : tree.text}`;
    case 'not':
      return `!${printQuery(tree.child)}`;
    default:
      return `(${tree.children.map(printQuery).join(tree.type === 'and' ? ' & ' : ' | ')})`;
  }
}

/** The lexer reads `&` and balanced brackets as part of a URL, but ends any other filter value at them. */
function needsQuotes(name: FilterName, value: string): boolean {
  return /[\s&|()]/.test(name === 'url' || name === 'link' ? value.replace(/&|\([^\s()]*\)/g, '') : value);
}
