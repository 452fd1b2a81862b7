import { GenerationalCache } from '../../generational-cache.ts';
import { CLASS, ELEMENTS, type Element, HIDDEN, ID, ROLE, STYLE } from './elements.ts';
import type { HtmlScanner } from './scanner.ts';

/**
 * Bit flags for an element's role. `BOILERPLATE` comes from a tag or ARIA role; `LIKELY_BOILERPLATE` is weaker, and
 * mostly comes from a class or id. `ARTICLE_EXTRA` is boilerplate only in an article.
 */
export const [BOILERPLATE, LIKELY_BOILERPLATE, ARTICLE_EXTRA, MAIN, ARTICLE, HEADER, INVISIBLE, SIDEBAR] = [
  1, 2, 4, 8, 16, 32, 64, 128,
];

const FLAGS_BY_TAG: Record<string, number> = {
  nav: BOILERPLATE,
  footer: BOILERPLATE,
  dialog: BOILERPLATE,
  select: BOILERPLATE,
  noscript: LIKELY_BOILERPLATE,
  noframes: LIKELY_BOILERPLATE,
  aside: LIKELY_BOILERPLATE | SIDEBAR,
  header: HEADER,
  main: MAIN,
  article: ARTICLE,
  button: ARTICLE_EXTRA,
  figcaption: ARTICLE_EXTRA,
  form: ARTICLE_EXTRA,
};
const tagFlags = Uint8Array.from(ELEMENTS.values(), ({ name }) => FLAGS_BY_TAG[name] ?? 0);

const createWordPattern = (words: string): RegExp => new RegExp(`(?:^|[^a-z])(?:${words})(?:[^a-z]|$)`);
const BOILERPLATE_WORDS =
  '(?:top|sub|side|main|site|global|left|page)?(?:nav|navbar|navigation|menu|menubar)|nav(?:header|footer|links|list)|(?:site|page)?footer|' +
  'breadcrumbs?|(?:sphinx)?sidebar|masthead|gnb|lnb|snb|skip-?(?:link|nav)s?|cookie-?(?:banner|notice|consent|bar)|pagination';
const BOILERPLATE_CLASS = createWordPattern(BOILERPLATE_WORDS);
/** An id often names the topic of a manual's section, so the whole id must match, apart from common affixes. */
const BOILERPLATE_ID = new RegExp(
  `^(?:(?:site|page|main|top|left|right|global)[-_]?)?(?:${BOILERPLATE_WORDS})(?:[-_]?(?:wrap|wrapper|container|area))?$`,
);
/** Class names that describe the layout around the content, such as `has-sidebar`. */
const LAYOUT_CLASS = /(?:^|\s)\S*(?:has|with|no|and)[-_]\S*/g;
const HEADER_CLASS = /(?:^|\s)(?:(?:site|global|top|main)[-_]?)header(?:\s|$)|^header$/;
const SECTION_CLASS = /^(?:section|sectionbody|sect\d|chapter|appendix|preface|refentry)$/;
/** These name boilerplate around a news article or a post. In a manual they may name the topic. */
const ARTICLE_EXTRA_WORDS = createWordPattern(
  'comments?|disqus|reply|respond|share|sharing|sharedaddy|social|related|relatedposts|recommended|recommendations?|promo|ads?|advert|advertisement|sponsor(?:ed)?|' +
    'newsletter|subscribe|subscription|signup|byline|author|bio|caption|credit|tags|meta|popular|trending|widget|modal|popup|teaser|more|gallery|rail|toolbar|outbrain|taboola',
);
const BOILERPLATE_ROLE = /^(?:navigation|banner|contentinfo|complementary|search|menu|menubar|toolbar|dialog)$/;
const HIDING_STYLE =
  /display\s*:\s*none|visibility\s*:\s*hidden|(?:font-size|opacity)\s*:\s*0(?![.\d]*[1-9])|(?:text-indent|left|top)\s*:\s*-\d{4}/;

function computeValueFlags(slot: number, rawValue: string): number {
  const value = rawValue.replace(/([a-z])([A-Z])/g, '$1-$2').toLowerCase();
  if (slot === STYLE) return HIDING_STYLE.test(value) ? INVISIBLE : 0;
  if (slot === ROLE) return value === 'main' ? MAIN : BOILERPLATE_ROLE.test(value) ? BOILERPLATE : 0;
  const extra = ARTICLE_EXTRA_WORDS.test(value) ? ARTICLE_EXTRA : 0;
  if (HEADER_CLASS.test(value)) return HEADER;
  if (slot === ID) return extra | (BOILERPLATE_ID.test(value) ? LIKELY_BOILERPLATE : 0);
  if (SECTION_CLASS.test(value)) return ARTICLE;
  if (value === 'sidebar' || value === 'sidebarblock') return LIKELY_BOILERPLATE | SIDEBAR;
  return extra | (BOILERPLATE_CLASS.test(value.replace(LAYOUT_CLASS, '')) ? LIKELY_BOILERPLATE : 0);
}

const MAX_VALUE_LENGTH = 300;
const flagCache = new GenerationalCache<number, number>(8192);

function getAttributeFlags(scanner: HtmlScanner, slot: number): number {
  if (!scanner.hasAttribute(slot)) return 0;
  const hash = scanner.hashAttribute(slot);
  let flags = flagCache.get(hash);
  if (flags === undefined) {
    flags = computeValueFlags(slot, (scanner.getAttribute(slot) as string).slice(0, MAX_VALUE_LENGTH));
    flagCache.set(hash, flags);
  }
  return flags;
}

/** The flags of the scanner's current tag. */
export function getElementFlags(element: Element, scanner: HtmlScanner): number {
  let flags = tagFlags[element.index];
  if (scanner.attributeMask === 0 || element.name === 'body' || element.name === 'html') return flags;
  flags |= getAttributeFlags(scanner, STYLE) | (scanner.hasAttribute(HIDDEN) ? INVISIBLE : 0);
  if (!element.isBlock || element.isHeading) return flags;
  const classFlags = getAttributeFlags(scanner, CLASS);
  // Documentation generators use `<aside>` for footnotes and admonitions, which are content.
  if (element.name === 'aside' && /footnote|topic|admonition/.test(scanner.getAttribute(CLASS) ?? '')) return 0;
  const hasOwnId = element.isContainer && element.name !== 'section';
  return flags | classFlags | getAttributeFlags(scanner, ROLE) | (hasOwnId ? getAttributeFlags(scanner, ID) : 0);
}
