import type { Analyser, Tokens } from '../../common/analysis/analyser.ts';
import { analyseFields, ensureLanguage, type FieldSink } from '../../common/analysis/fields.ts';
import { Vocabulary } from '../../common/analysis/vocabulary.ts';
import { type Document, unpackDocument } from '../../common/document/document.ts';
import { FAST_COMPRESSION } from '../../common/storage/compression.ts';
import {
  type Columns,
  createColumns,
  encodeLanguage,
  NO_FINGERPRINT,
  type OriginColumns,
  writeColumns,
} from '../segment/columns.ts';
import { PostingsWriter } from '../segment/postings-writer.ts';
import { SegmentFileWriter } from '../segment/segment-file.ts';
import type { SegmentMetadata } from '../segment/segment-reader.ts';
import { writeStoredPage } from '../segment/stored-page.ts';
import { TextStreamWriter } from '../segment/text-stream.ts';
import { Inverter } from './inverter.ts';
import { computeStaticPrior, getTextSignals } from './ranking-signals.ts';

/** Changes in columnar form, as `createBuildJob` serialises them. */
export interface BuildJob {
  path: string;
  urls: string[];
  /** The columns that come from the change log and the manifest, rather than from the documents. */
  indexColumns: OriginColumns & Columns<'ids' | 'keys'>;
  /** The packed documents, concatenated so that they are sent to a thread as one buffer. */
  documents: Uint8Array;
  /** The byte length of each document. */
  sizes: number[];
}

const inverter = new Inverter();

/** Analyses the job's documents, and writes them as a new segment at `path`. */
export function buildSegment({ path, urls, indexColumns, documents, sizes }: BuildJob, analyser: Analyser): void {
  analyser.trimCache();
  inverter.reset(analyser.vocabulary);
  const file = new SegmentFileWriter(path);
  try {
    const builder = new SegmentBuilder(file, Object.assign(createColumns(urls.length), indexColumns), analyser);
    let offset = 0;
    sizes.forEach((size, index) => {
      builder.add(urls[index], ensureLanguage(unpackDocument(documents.subarray(offset, offset + size))));
      offset += size;
    });
    builder.finish();
  } finally {
    file.close();
  }
}

class SegmentBuilder implements FieldSink {
  readonly #file: SegmentFileWriter<SegmentMetadata>;
  readonly #columns: Columns;
  readonly #analyser: Analyser;
  readonly #text: TextStreamWriter;
  readonly #sites = new Vocabulary();
  /** Also the number of the document that is being added. */
  #documentCount = 0;
  #url = '';
  #document: Document | undefined;

  constructor(file: SegmentFileWriter<SegmentMetadata>, columns: Columns, analyser: Analyser) {
    this.#file = file;
    this.#columns = columns;
    this.#analyser = analyser;
    this.#text = new TextStreamWriter(file, FAST_COMPRESSION);
  }

  add(href: string, document: Document): void {
    const columns = this.#columns;
    const index = this.#documentCount;
    const url = new URL(href);
    this.#url = href;
    this.#document = document;
    columns.priors[index] = computeStaticPrior(document);
    columns.sites[index] = this.#sites.intern(url.host);
    columns.languages[index] = encodeLanguage(document.language);
    columns.printsHigh[index] = document.fingerprint?.[0] ?? NO_FINGERPRINT;
    columns.printsLow[index] = document.fingerprint?.[1] ?? NO_FINGERPRINT;
    columns.textStarts[index] = this.#text.length;
    analyseFields(url, document, this.#analyser, this);
    for (const { text, getTermWeight } of getTextSignals(url, document)) {
      const tokens = this.#analyser.analyse(text);
      if (tokens.count > 0) inverter.addSignalTerms(tokens, getTermWeight(tokens.count));
    }
    inverter.endDocument();
    this.#documentCount++;
  }

  addField(tokens: Tokens, weight: number): void {
    inverter.addField(tokens, weight);
  }

  addBlockStarts(positions: number[]): void {
    inverter.addBlockStarts(positions);
  }

  addFilter(term: number): void {
    inverter.addFilter(term);
  }

  addBody(tokens: Tokens): void {
    this.#columns.bodyStarts[this.#documentCount] = inverter.fieldStart;
    this.#columns.lengths[this.#documentCount] = tokens.count;
    writeStoredPage(this.#text, this.#url, this.#document as Document, tokens);
    inverter.addBody(tokens);
  }

  finish(): void {
    const text = this.#text.finish();
    const postings = new PostingsWriter(this.#file, this.#columns);
    inverter.writePostings(postings, this.#columns.priors);
    const dictionary = postings.finish();
    const columns = writeColumns(this.#file, (name) => this.#columns[name]);
    this.#file.finish({ documents: this.#documentCount, columns, sites: this.#sites.listTerms(), text, dictionary });
  }
}
