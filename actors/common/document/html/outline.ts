import { ELEMENT_COUNT, type Element } from './elements.ts';

/** An element nested deeper than this is merged into its parent. */
export const MAX_NESTING = 512;
/** The limit on lines and on nodes. Further ones are merged into existing ones. */
const MAX_ENTRIES = 500_000;

export interface OutlineNode {
  parent: OutlineNode | undefined;
  element: Element | undefined;
  flags: number;
  /** Its byte offsets in the text. */
  start: number;
  end: number;
  /** The subtree's text bytes outside links. `classifyLines` computes this and the following fields. */
  nonLinkBytes: number;
  /** The part of `nonLinkBytes` that is in lines of at least `MIN_PARAGRAPH_BYTES`. */
  paragraphBytes: number;
  /** `MAIN` and `TOP_HEADING`, if the node or a descendant has them. */
  subtreeFlags: number;
  /** Its text goes to `Document.aside` instead of the main text. */
  isExcluded: boolean;
}

/** The text between two block boundaries. It starts at the `end` of the previous line. */
export interface Line {
  end: number;
  /** The number of bytes that are anchor text. */
  linkBytes: number;
  node: OutlineNode;
  /** 1 to 4 in a heading, else 0. */
  headingLevel: number;
}

/** The structure of a page: its lines of text, and the tree of elements that group them, in pre-order. */
export class Outline {
  readonly nodes: OutlineNode[] = [createNode(undefined, undefined, 0, 0)];
  readonly lines: Line[] = [];
  /** `linkBytes` and `headingLevel` of the current line. */
  linkBytes = 0;
  headingLevel = 0;
  /** The number of open elements whose content is not rendered. */
  unrenderedDepth = 0;
  #top = this.nodes[0];
  #depth = 0;
  #lineEnd = 0;
  readonly #openCounts = new Int32Array(ELEMENT_COUNT);

  isOpen(element: Element): boolean {
    return this.#openCounts[element.index] > 0;
  }

  endLine(end: number): void {
    if (end === this.#lineEnd) return;
    if (this.lines.length >= MAX_ENTRIES) this.lines[MAX_ENTRIES - 1].end = end;
    else this.lines.push({ end, linkBytes: this.linkBytes, node: this.#top, headingLevel: this.headingLevel });
    this.#lineEnd = end;
    this.linkBytes = 0;
  }

  /** Closes the current element if the start tag of `element` implies its omitted end tag. */
  closeImplied(element: Element, offset: number): void {
    const open = this.#top.element;
    if (open?.hasOptionalEndTag && (open === element || (element.isBlock && !element.isVoid && open.name === 'p')))
      this.#pop(offset);
  }

  open(element: Element, flags: number, offset: number): void {
    if (this.#depth >= MAX_NESTING || this.nodes.length >= MAX_ENTRIES) return;
    this.#top = createNode(this.#top, element, flags, offset);
    this.nodes.push(this.#top);
    this.#depth++;
    this.#openCounts[element.index]++;
    if (element.isUnrendered) this.unrenderedDepth++;
  }

  /** Closes `element`, which must be open, and any unclosed descendants. */
  close(element: Element, offset: number): void {
    while (this.#pop(offset) !== element);
  }

  finish(offset: number): void {
    this.endLine(offset);
    while (this.#depth > 0) this.#pop(offset);
  }

  #pop(offset: number): Element {
    const element = this.#top.element as Element;
    this.#top.end = offset;
    this.#top = this.#top.parent as OutlineNode;
    this.#depth--;
    this.#openCounts[element.index]--;
    if (element.isUnrendered) this.unrenderedDepth--;
    return element;
  }
}

function createNode(
  parent: OutlineNode | undefined,
  element: Element | undefined,
  flags: number,
  start: number,
): OutlineNode {
  return {
    parent,
    element,
    flags,
    start,
    end: start,
    nonLinkBytes: 0,
    paragraphBytes: 0,
    subtreeFlags: 0,
    isExcluded: false,
  };
}
