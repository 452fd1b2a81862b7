import { type Document, isPageLink } from '../document/document.ts';
import { guessLanguage } from '../document/language.ts';
import type { Analyser, Tokens } from './analyser.ts';
import { NO_TERM } from './analyser.ts';
import { formatUtcDay, getSearchableUrl, listPathValues, listSiteValues, SCOPES, UNDATED } from './filter-terms.ts';
import type { Vocabulary } from './vocabulary.ts';

/** The position increment between fields, which prevents a phrase from matching across them. */
export const FIELD_GAP = 9;

/** Receives a document's terms. `tokens` is valid only during the call. */
export interface FieldSink {
  /** Adds a searchable field. Each token counts as `weight` occurrences in a body of average length. */
  addField(tokens: Tokens, weight: number): void;
  addBody(tokens: Tokens): void;
  /** The positions, within the field that is added next, of the first word of each block but the first. */
  addBlockStarts(positions: number[]): void;
  /** Adds a searchable term without a position or a weight. */
  addFilter(term: number): void;
}

/** In text from HTML, every newline is a block boundary. In other formats a single newline may be line wrapping. */
const HTML_BLOCK_BREAK = /\n/g;
const PLAIN_BLOCK_BREAK = /\n[^\S\n]*\n|\u2029/g;

export const TITLE_WEIGHT = 3;
const META_WEIGHT = 0.5;

/** Sets `document.language` from the text if it is unset, and returns `document`. */
export function ensureLanguage(document: Document): Document {
  document.language ||= guessLanguage(document.title, document.text);
  return document;
}

/** Passes every searchable field and filter term of `document` to `sink`, starting with the title and then the body. */
export function analyseFields(url: URL, document: Document, analyser: Analyser, sink: FieldSink): void {
  const { vocabulary } = analyser;
  const analyseBlocks = (text: string): Tokens => {
    const tokens = analyser.analyse(text);
    sink.addBlockStarts(findBlockStarts(text, tokens, document.type));
    return tokens;
  };
  sink.addField(analyser.analyse(document.title), TITLE_WEIGHT);
  sink.addBody(analyseBlocks(document.text));
  for (const text of [document.description, document.keywords]) {
    if (text) sink.addField(analyser.analyse(text), META_WEIGHT);
  }
  if (document.aside) sink.addField(analyseBlocks(document.aside), 0);
  sink.addField(applyScope(SCOPES.title, analyser.analyse(document.title), vocabulary), 0);
  sink.addField(applyScope(SCOPES.url, analyser.analyse(getSearchableUrl(url.href)), vocabulary), 0);

  const addFilter = (scope: string, value: string | undefined): void => {
    if (value) sink.addFilter(vocabulary.internScopedValue(scope, value));
  };
  for (const site of listSiteValues(url)) addFilter(SCOPES.site, site);
  for (const path of listPathValues(url)) addFilter(SCOPES.path, path);
  addFilter(SCOPES.lang, document.language);
  addFilter(SCOPES.collection, document.collection);
  addFilter(SCOPES.type, document.type);
  const day = formatUtcDay(document.date);
  addFilter(SCOPES.day, day);
  if (day) addFilter(SCOPES.time, new Date(document.date as number).toISOString());
  else sink.addFilter(vocabulary.intern(UNDATED));
  const { href } = url;
  for (const link of document.links) if (isPageLink(link) && link[0] !== href) addFilter(SCOPES.link, link[0]);
}

/** The index of the first token of each block but the first, in `text` from a page of `type`. */
export function findBlockStarts(text: string, { count, starts }: Tokens, type: string | undefined): number[] {
  const blockBreak = type === 'html' ? HTML_BLOCK_BREAK : PLAIN_BLOCK_BREAK;
  const positions: number[] = [];
  for (let token = 0; token < count; positions.push(token)) {
    blockBreak.lastIndex = starts[token];
    if (!blockBreak.test(text)) break;
    while (token < count && starts[token] < blockBreak.lastIndex) token++;
    if (token === count) break;
  }
  return positions;
}

/** Prefixes the terms of `tokens` with `scope`, in place. */
function applyScope(scope: string, tokens: Tokens, vocabulary: Vocabulary): Tokens {
  const { count, terms, spellings } = tokens;
  for (let token = 0; token < count; token++) {
    terms[token] = vocabulary.internScopedTerm(scope, terms[token]);
    if (spellings[token] !== NO_TERM) spellings[token] = vocabulary.internScopedTerm(scope, spellings[token]);
  }
  tokens.bigramCount = 0;
  return tokens;
}
