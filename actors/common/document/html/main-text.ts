import { ARTICLE, ARTICLE_EXTRA, BOILERPLATE, HEADER, LIKELY_BOILERPLATE, MAIN, SIDEBAR } from './flags.ts';
import type { Line, Outline, OutlineNode } from './outline.ts';

/** Set in `subtreeFlags` if the subtree contains an `<h1>`. */
const TOP_HEADING = 256;
/** A line with this many bytes outside links is a paragraph. */
const MIN_PARAGRAPH_BYTES = 80;
/** A node with more than this fraction of the page's paragraph bytes is content, whatever its class or id. */
const MAX_BOILERPLATE_FRACTION = 0.6;
/** The article body is the deepest container with this fraction of the non-boilerplate paragraph bytes. */
const ARTICLE_BODY_FRACTION = 0.7;
const MIN_ARTICLE_BYTES = 400;
const MAX_LINK_DENSITY = 0.7;
/** Leading links are treated as a menu only if they are at most this fraction of the text. */
const MAX_MENU_FRACTION = 0.5;

/**
 * Returns, for each line, whether it is main text. Elements that the markup identifies as boilerplate are always
 * excluded. The text is narrowed to the article body only if `isArticle` is set, since on an index page or in a manual
 * the links and tables are the content.
 */
export function classifyLines({ nodes, lines }: Outline, isArticle: boolean): boolean[] {
  sumTextBytes(nodes, lines);
  markBoilerplate(nodes, isArticle);
  sumTextBytes(nodes, lines);
  const hasArticleBody = isArticle && nodes[0].paragraphBytes >= MIN_ARTICLE_BYTES;
  if (hasArticleBody) excludeOtherNodes(nodes, findArticleBody(nodes));
  else if (nodes[0].subtreeFlags & MAIN)
    excludeOtherNodes(
      nodes,
      nodes.find(({ flags, nonLinkBytes }) => flags & MAIN && nonLinkBytes >= nodes[0].nonLinkBytes / 2),
    );

  const isLinkDense = lines.map(({ linkBytes }, index) => linkBytes > MAX_LINK_DENSITY * getLineLength(lines, index));
  const isMain = lines.map(
    ({ node, headingLevel }, index) =>
      !node.isExcluded && !(hasArticleBody && isLinkDense[index] && headingLevel === 0),
  );
  if (!hasArticleBody && !(nodes[0].subtreeFlags & MAIN)) dropLeadingLinks(lines, isLinkDense, isMain);
  return isMain.includes(true) ? isMain : isMain.fill(true);
}

function getLineLength(lines: Line[], index: number): number {
  return lines[index].end - (index > 0 ? lines[index - 1].end : 0);
}

/** Computes each node's byte counts and `subtreeFlags` bottom-up, from the lines that are not yet excluded. */
function sumTextBytes(nodes: OutlineNode[], lines: Line[]): void {
  for (const node of nodes) {
    node.nonLinkBytes = 0;
    node.paragraphBytes = 0;
    node.subtreeFlags = node.flags & MAIN;
  }
  for (let index = 0; index < lines.length; index++) {
    const { node, linkBytes, headingLevel } = lines[index];
    if (node.isExcluded) continue;
    const nonLinkBytes = getLineLength(lines, index) - linkBytes;
    node.nonLinkBytes += nonLinkBytes;
    if (nonLinkBytes >= MIN_PARAGRAPH_BYTES) node.paragraphBytes += nonLinkBytes;
    if (headingLevel === 1 && nonLinkBytes > linkBytes) node.subtreeFlags |= TOP_HEADING;
  }
  for (let index = nodes.length - 1; index > 0; index--) {
    const { nonLinkBytes, paragraphBytes, subtreeFlags, flags } = nodes[index];
    const parent = nodes[index].parent as OutlineNode;
    parent.subtreeFlags |= subtreeFlags;
    // Boilerplate is not added to its ancestors, or a long footer would shrink the content's fraction.
    if (flags & BOILERPLATE && !(subtreeFlags & MAIN)) continue;
    parent.nonLinkBytes += nonLinkBytes;
    parent.paragraphBytes += paragraphBytes;
  }
}

function markBoilerplate(nodes: OutlineNode[], isArticle: boolean): void {
  const [root] = nodes;
  for (let index = 1; index < nodes.length; index++) {
    const node = nodes[index];
    const parent = node.parent as OutlineNode;
    // Propagate `ARTICLE` to every descendant of an article or main element.
    if (parent.flags & (ARTICLE | MAIN)) node.flags |= ARTICLE;
    node.isExcluded = parent.isExcluded || (node.flags !== 0 && isBoilerplate(node, root, isArticle));
  }
}

function isBoilerplate(
  { flags, subtreeFlags, paragraphBytes, nonLinkBytes, start, end }: OutlineNode,
  root: OutlineNode,
  isArticle: boolean,
): boolean {
  if (subtreeFlags & MAIN) return false;
  if (flags & BOILERPLATE) return true;
  // In a book, a sidebar is a boxed note within a section.
  if (flags & SIDEBAR && flags & ARTICLE && !isArticle && nonLinkBytes > (end - start) * (1 - MAX_LINK_DENSITY))
    return false;
  const isDominant =
    paragraphBytes > MAX_BOILERPLATE_FRACTION * root.paragraphBytes &&
    nonLinkBytes > MAX_BOILERPLATE_FRACTION * root.nonLinkBytes;
  if (flags & LIKELY_BOILERPLATE)
    return !isDominant || (paragraphBytes < MIN_ARTICLE_BYTES && !(subtreeFlags & TOP_HEADING));
  if (flags & HEADER) return !(flags & ARTICLE) && !isDominant && !(subtreeFlags & TOP_HEADING);
  return (
    isArticle &&
    (flags & ARTICLE_EXTRA) !== 0 &&
    paragraphBytes <= MAX_BOILERPLATE_FRACTION * root.paragraphBytes &&
    !(subtreeFlags & TOP_HEADING && paragraphBytes > MIN_ARTICLE_BYTES)
  );
}

function findArticleBody(nodes: OutlineNode[]): OutlineNode | undefined {
  return nodes.findLast(
    ({ paragraphBytes, isExcluded, element }) =>
      !isExcluded && element?.isContainer && paragraphBytes >= ARTICLE_BODY_FRACTION * nodes[0].paragraphBytes,
  );
}

function excludeOtherNodes(nodes: OutlineNode[], contentRoot: OutlineNode | undefined): void {
  if (!contentRoot) return;
  const descendants = new Set([contentRoot]);
  for (const node of nodes) {
    if (node.parent && descendants.has(node.parent)) descendants.add(node);
    node.isExcluded ||= !descendants.has(node);
  }
}

/**
 * Excludes a leading menu that has no identifying markup. Trailing links stay, since they are often a table of
 * contents.
 */
function dropLeadingLinks(lines: Line[], isLinkDense: boolean[], isMain: boolean[]): void {
  const first = lines.findIndex(
    ({ headingLevel }, index) => isMain[index] && (!isLinkDense[index] || headingLevel > 0),
  );
  if (first > 0 && lines[first - 1].end <= MAX_MENU_FRACTION * lines[lines.length - 1].end)
    isMain.fill(false, 0, first);
}
