import { decodeHTMLAttribute } from 'entities/decode';
import { escapeAttribute } from 'entities/escape';
import { Tokenizer, type TokenizerCallbacks } from 'htmlparser2';

/**
 * A `link` navigates to another page, a `subresource` is loaded to render this one, and a `style` is a style sheet,
 * which has subresources of its own. A `template-subresource` is inside a `<template>`, so it is loaded only if a
 * script instantiates it, and its URL may contain a placeholder.
 */
export type ReferenceRole = 'link' | 'subresource' | 'style' | 'template-subresource';

/** Called with each unresolved reference. Returns its replacement, or undefined to keep it. */
export type ReferenceRewriter = (reference: string, role: ReferenceRole) => string | undefined;

/** A range of the HTML source that contains references: a whole attribute, or the content of a `<style>` element. */
interface ReferenceSpan {
  start: number;
  end: number;
  attribute?: string;
  value: string;
  syntax: 'url' | 'srcset' | 'css' | 'refresh' | 'dropped';
  role: ReferenceRole;
  isInTemplate: boolean;
}

/**
 * The role of each URL attribute, keyed by "element attribute". The roles of `<link>` and `<meta>` depend on other
 * attributes.
 */
const URL_ATTRIBUTES = new Map<string, ReferenceRole>([
  ...['a href', 'area href', 'frame src', 'iframe src'].map((name): [string, ReferenceRole] => [name, 'link']),
  ...[
    ...['img', 'script', 'source', 'video', 'audio', 'track', 'embed', 'input'].map((element) => `${element} src`),
    ...['body', 'table', 'tr', 'td', 'th'].map((element) => `${element} background`),
    ...['image href', 'image xlink:href', 'use href', 'use xlink:href', 'video poster', 'object data'],
  ].map((name): [string, ReferenceRole] => [name, 'subresource']),
]);
/** Removed when rewriting, since they make a browser reject a local file or one whose references were rewritten. */
const DROPPED_ATTRIBUTES = ['integrity', 'crossorigin'];
const SCANNED_ATTRIBUTES = new Set([
  ...[...URL_ATTRIBUTES.keys()].map((name) => name.split(' ')[1]),
  ...['srcset', 'imagesrcset', 'style', 'id', 'name', 'rel', 'as', 'content', 'http-equiv', ...DROPPED_ATTRIBUTES],
  'shadowrootmode',
]);
/** `rel` values whose URL identifies an origin or a service, and need not be a fetchable resource. */
const NON_RESOURCE_RELATION = /\b(?:preconnect|dns-prefetch|pingback|profile|webmention|openid\S*|schema\.\S+)\b/i;
const SUBRESOURCE_RELATION = /icon|preload|manifest/i;

/** Tokenizes an HTML page, and records the source range of every reference and the valid fragment targets. */
export class ReferenceScanner implements TokenizerCallbacks {
  readonly fragments: string[] = [];
  /** The text of each inline script. */
  readonly scripts: string[] = [];
  base: string | undefined;
  readonly #html: string;
  readonly #spans: ReferenceSpan[] = [];
  readonly #attributes = new Map<string, Pick<ReferenceSpan, 'start' | 'end' | 'value'>>();
  #element = '';
  #name = '';
  #nameStart = 0;
  #value = '';
  /** The most recently opened element, which receives the next text. Reset by any closing tag. */
  #openElement = '';
  /** The number of open `<template>` elements, from the outermost one that is not a declarative shadow root. */
  #templateDepth = 0;

  constructor(html: string) {
    this.#html = html;
    const tokenizer = new Tokenizer({ decodeEntities: false }, this);
    tokenizer.write(html);
    tokenizer.end();
  }

  /**
   * Calls `visitor` for each reference. Links inside a `<template>` are skipped, since a browser does not render them.
   */
  visitReferences(visitor: (reference: string, role: ReferenceRole) => void): void {
    for (const span of this.#spans) {
      rewriteSpan(span, (reference, role) => {
        if (!span.isInTemplate) visitor(reference, role);
        else if (role !== 'link') visitor(reference, 'template-subresource');
        return undefined;
      });
    }
  }

  /**
   * Returns the HTML with references replaced by `replace`. `<base href>`, a meta CSP and `DROPPED_ATTRIBUTES` are
   * removed.
   */
  rewrite(replace: ReferenceRewriter): string {
    let html = '';
    let copiedLength = 0;
    for (const span of this.#spans) {
      const value = rewriteSpan(span, replace);
      if (value === span.value) continue;
      html += this.#html.slice(copiedLength, span.start);
      if (value !== undefined) html += span.attribute ? `${span.attribute}="${escapeAttribute(value)}"` : value;
      copiedLength = span.end;
    }
    return html + this.#html.slice(copiedLength);
  }

  onopentagname(start: number, end: number): void {
    this.#element = this.#html.slice(start, end).toLowerCase();
    if (this.#attributes.size > 0) this.#attributes.clear();
  }

  onattribname(start: number, end: number): void {
    this.#name = this.#html.slice(start, end).toLowerCase();
    this.#nameStart = start;
    this.#value = '';
  }

  onattribdata(start: number, end: number): void {
    this.#value += this.#html.slice(start, end);
  }

  onattribend(_quote: number, end: number): void {
    if (!SCANNED_ATTRIBUTES.has(this.#name) || this.#attributes.has(this.#name)) return;
    const value = this.#value.includes('&') ? decodeHTMLAttribute(this.#value) : this.#value;
    this.#attributes.set(this.#name, { start: this.#nameStart, end, value });
  }

  onopentagend(): void {
    this.#openElement = this.#element;
    const isInTemplate = this.#templateDepth > 0;
    if (this.#element === 'template' && (isInTemplate || !this.#attributes.has('shadowrootmode')))
      this.#templateDepth++;
    for (const [attribute, { start, end, value }] of this.#attributes) {
      if (attribute === 'id' || (attribute === 'name' && this.#element === 'a')) this.fragments.push(value);
      const [syntax, role = 'subresource'] = this.#classifyAttribute(attribute, value) ?? [];
      if (syntax) this.#spans.push({ start, end, attribute, value, syntax, role, isInTemplate });
    }
  }

  onselfclosingtag(): void {
    this.onopentagend();
  }

  ontext(start: number, end: number): void {
    if (this.#openElement === 'script') this.scripts.push(this.#html.slice(start, end));
    if (this.#openElement === 'style')
      this.#spans.push({
        start,
        end,
        value: this.#html.slice(start, end),
        syntax: 'css',
        role: 'subresource',
        isInTemplate: this.#templateDepth > 0,
      });
  }

  onclosetag(start: number, end: number): void {
    if (this.#templateDepth > 0 && this.#html.slice(start, end).toLowerCase() === 'template') this.#templateDepth--;
    this.#openElement = '';
  }

  onattribentity(): void {}
  ontextentity(): void {}
  oncdata(): void {}
  oncomment(): void {}
  ondeclaration(): void {}
  onprocessinginstruction(): void {}
  onend(): void {}

  #classifyAttribute(attribute: string, value: string): [ReferenceSpan['syntax'], ReferenceRole?] | undefined {
    const name = `${this.#element} ${attribute}`;
    const role = URL_ATTRIBUTES.get(name);
    if (role) return ['url', role];
    if (attribute === 'style') return value.includes('(') ? ['css'] : undefined;
    if (attribute.endsWith('srcset')) return ['srcset'];
    if (name === 'link href') return this.#classifyLinkElement();
    if (name === 'base href') this.base ??= value;
    const header = name === 'meta content' ? this.#attributes.get('http-equiv')?.value.toLowerCase() : undefined;
    if (header === 'refresh') return ['refresh', 'link'];
    const isDropped = name === 'base href' || header === 'content-security-policy';
    return isDropped || DROPPED_ATTRIBUTES.includes(attribute) ? ['dropped'] : undefined;
  }

  #classifyLinkElement(): [ReferenceSpan['syntax'], ReferenceRole] | undefined {
    const relation = this.#attributes.get('rel')?.value ?? '';
    if (/stylesheet/i.test(relation) || this.#attributes.get('as')?.value === 'style') return ['url', 'style'];
    if (NON_RESOURCE_RELATION.test(relation)) return undefined;
    return ['url', SUBRESOURCE_RELATION.test(relation) ? 'subresource' : 'link'];
  }
}

/**
 * Matches a URL, which is a run of non-whitespace without trailing commas, and its descriptors up to the next comma.
 */
const SRCSET_CANDIDATE = /([^\s,](?:\S*[^\s,])?)([^,]*)/g;
const REFRESH = /^([\s\d.]*[;,]\s*(?:url\s*=\s*)?)['"]?([^'"]+)['"]?/i;

function rewriteSpan({ syntax, value, role }: ReferenceSpan, replace: ReferenceRewriter): string | undefined {
  const replaceOrKeep = (reference: string): string => replace(reference, role) ?? reference;
  switch (syntax) {
    case 'url':
      return replaceOrKeep(value);
    case 'srcset':
      return value.replace(SRCSET_CANDIDATE, (_, reference, descriptors) => replaceOrKeep(reference) + descriptors);
    case 'refresh':
      return value.replace(REFRESH, (_, delay, reference) => delay + replaceOrKeep(reference));
    case 'css':
      return rewriteCss(value, replace);
    default:
      return undefined;
  }
}

/**
 * Comments and strings are matched too, so that URLs inside them are skipped. An unterminated one extends to its limit.
 */
const CSS_STRING = String.raw`"[^"\\\n]*(?:\\[^][^"\\\n]*)*"?|'[^'\\\n]*(?:\\[^][^'\\\n]*)*'?`;
const CSS_TOKEN = new RegExp(
  String.raw`/\*[^]*?(?:\*/|$)|@namespace[^;]*|(@import\s*)?url\(\s*(${CSS_STRING}|(?:[^\s()"'\\]|\\.){1,8192})\s*\)|(@import\s*)?(${CSS_STRING})`,
  'gi',
);

export function rewriteCss(css: string, replace: ReferenceRewriter): string {
  return css.replace(CSS_TOKEN, (token, importsUrl?: string, url?: string, importsString?: string, string?: string) => {
    const rawReference = url ?? (importsString && string);
    if (!rawReference) return token;
    const rule = importsUrl ?? importsString;
    const reference = rawReference.replace(/^["']|["']$/g, '').replace(/\\([\da-f]{1,5}\s?|.)/gi, unescapeCss);
    const replacement = replace(reference, rule ? 'style' : 'subresource');
    if (replacement === undefined) return token;
    return `${rule ? '@import ' : ''}url("${replacement.replace(/["\\<\n]/g, encodeURIComponent)}")`;
  });
}

function unescapeCss(_: string, escaped: string): string {
  return /^[\da-f]/i.test(escaped) ? String.fromCodePoint(Number.parseInt(escaped, 16)) : escaped;
}
