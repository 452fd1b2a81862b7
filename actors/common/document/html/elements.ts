export interface Element {
  name: string;
  index: number;
  /** Its start and end tags are word and line boundaries. Other elements are inline, as in a browser. */
  isBlock: boolean;
  /** It groups blocks, so it always gets an outline node. Other elements get one only if they have flags. */
  isContainer: boolean;
  isVoid: boolean;
  /** A start tag of the same name closes it implicitly. */
  hasOptionalEndTag: boolean;
  /** Its text content is not rendered. */
  isUnrendered: boolean;
  isHeading: boolean;
  /** Its attributes hold a link or page metadata. */
  hasLinkOrMetadata: boolean;
  /** Matches the end tag of a raw text element, such as `<script>`. */
  rawTextEnd: RegExp | undefined;
}

const CONTAINERS =
  'article aside dialog div dl figure footer form header main menu nav noframes noscript ol section select table td ul';
const BLOCKS = `${CONTAINERS} address blockquote body br button caption center dd details dt fieldset figcaption h1 h2 h3 h4 h5 h6 hr img input legend li option p pre rt summary textarea th tr`;
const VOIDS = 'area base br frame hr img input link meta';
const RAW_TEXT = 'iframe noembed script style title';
const LINK_OR_METADATA = 'a area base frame html iframe link meta time';
const UNRENDERED = 'svg template';
const INLINE = 'b code em font i small span strong u';

/** One step of a case-insensitive hash, which avoids allocating a string for each of a page's thousands of tags. */
export function updateNameHash(hash: number, byte: number): number {
  return (Math.imul(hash, 37) + (byte | 0x20)) & 0x3fffffff;
}

function hashName(name: string): number {
  return Buffer.from(name).reduce(updateNameHash, 0);
}

function createElement(name: string, index: number): Element {
  const isListed = (list: string): boolean => list.split(' ').includes(name);
  return {
    name,
    index,
    isBlock: isListed(BLOCKS),
    isContainer: isListed(CONTAINERS) || isListed(UNRENDERED),
    isVoid: isListed(VOIDS) || isListed(RAW_TEXT) || name === '',
    hasOptionalEndTag: isListed('a dd dt li option p td th tr'),
    isUnrendered: isListed(UNRENDERED),
    isHeading: isListed('h1 h2 h3 h4'),
    hasLinkOrMetadata: isListed(LINK_OR_METADATA),
    rawTextEnd: isListed(RAW_TEXT) ? new RegExp(`</${name}[\\s/>]`, 'gi') : undefined,
  };
}

const NAMES = [...new Set([BLOCKS, VOIDS, RAW_TEXT, LINK_OR_METADATA, UNRENDERED, INLINE].join(' ').split(' '))];

export const ELEMENTS = new Map(NAMES.map((name, index) => [hashName(name), createElement(name, index)]));
export const OTHER_ELEMENT = createElement('', NAMES.length);
export const ELEMENT_COUNT = NAMES.length + 1;

const ATTRIBUTES =
  'href src rel type name content http-equiv property itemprop lang datetime class id role style hidden shadowrootmode'.split(
    ' ',
  );

/** The attributes that are read. Each has a slot in the scanner. */
export const [
  HREF,
  SRC,
  REL,
  TYPE,
  NAME,
  CONTENT,
  HTTP_EQUIV,
  PROPERTY,
  ITEMPROP,
  LANG,
  DATETIME,
  CLASS,
  ID,
  ROLE,
  STYLE,
  HIDDEN,
  SHADOW_ROOT_MODE,
] = ATTRIBUTES.keys();
export const ATTRIBUTE_COUNT = ATTRIBUTES.length;
export const ATTRIBUTE_SLOTS = new Map(ATTRIBUTES.map((name, slot) => [hashName(name), slot]));
