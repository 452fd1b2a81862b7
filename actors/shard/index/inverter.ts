import { NO_TERM, type Tokens } from '../../common/analysis/analyser.ts';
import { FIELD_GAP } from '../../common/analysis/fields.ts';
import { BLOCK_START } from '../../common/analysis/terms.ts';
import { Vocabulary } from '../../common/analysis/vocabulary.ts';
import { ensureCapacity } from '../../common/arrays.ts';
import { FIELD_BOOST_UNIT } from '../segment/postings-format.ts';
import type { PostingsWriter } from '../segment/postings-writer.ts';

/**
 * An occurrence is a term id and a 32-bit payload.
 *   payload >= 0: `position << TAG_BITS | tag`. The tag is `BODY_TAG`, or the field boost outside the body.
 *   payload < 0:  no position. It is `NO_POSITION` minus the field boost of a text signal, if any.
 */
const TAG_BITS = 7;
const BODY_TAG = (1 << TAG_BITS) - 1;
const NO_POSITION = -1;
const MAX_POSITION = (1 << (31 - TAG_BITS)) - 1;
const MAX_FIELD_BOOST = 0xffff;

interface SortedOccurrences {
  starts: Int32Array;
  documents: Int32Array;
  payloads: Int32Array;
}

/**
 * Buffers the term occurrences of documents, and inverts them into postings with one counting sort. One instance is
 * reused for every segment, since allocating its buffers costs as much as the sort.
 */
export class Inverter {
  /** The position that the current document's next field starts at. */
  fieldStart = 0;
  #terms: Int32Array = new Int32Array(1 << 16);
  #payloads: Int32Array = new Int32Array(1 << 16);
  #count = 0;
  readonly #documentEnds: number[] = [];
  /** For each unstemmed term, the number of the last document that contained it, plus one. */
  #lastDocuments: Int32Array = new Int32Array(0);
  #starts: Int32Array = new Int32Array(0);
  #sortedDocuments: Int32Array = new Int32Array(0);
  #sortedPayloads: Int32Array = new Int32Array(0);
  #vocabulary = new Vocabulary();

  reset(vocabulary: Vocabulary): void {
    this.#vocabulary = vocabulary;
    this.#count = 0;
    this.#documentEnds.length = 0;
    this.#lastDocuments.fill(0);
    this.fieldStart = 0;
  }

  addBody(tokens: Tokens): void {
    this.#addTokens(tokens, BODY_TAG);
  }

  addField(tokens: Tokens, weight: number): void {
    this.#addTokens(tokens, Math.min(Math.round(weight * FIELD_BOOST_UNIT), BODY_TAG - 1));
  }

  /** `positions` are relative to the field that is added next. */
  addBlockStarts(positions: number[]): void {
    if (positions.length === 0) return;
    const term = this.#vocabulary.intern(BLOCK_START);
    this.#reserve(positions.length);
    for (const position of positions) {
      if (this.fieldStart + position >= MAX_POSITION) return;
      this.#terms[this.#count] = term;
      this.#payloads[this.#count++] = (this.fieldStart + position) << TAG_BITS;
    }
  }

  /** Adds `weight` to the field boost of the terms that the document already has. It adds no matches. */
  addSignalTerms({ count, terms, bigramCount, bigrams }: Tokens, weight: number): void {
    const fieldBoost = Math.round(weight * FIELD_BOOST_UNIT);
    if (fieldBoost === 0) return;
    this.#addTerms(terms, count, NO_POSITION - fieldBoost);
    this.#addTerms(bigrams, bigramCount, NO_POSITION - fieldBoost);
  }

  /** Adds a term without a position, such as a `site:` filter term. */
  addFilter(term: number): void {
    this.#reserve(1);
    this.#terms[this.#count] = term;
    this.#payloads[this.#count++] = NO_POSITION;
  }

  endDocument(): void {
    this.#documentEnds.push(this.#count);
    this.fieldStart = 0;
  }

  writePostings(writer: PostingsWriter, priors: Float32Array): void {
    const vocabulary = this.#vocabulary;
    const sorted = this.#sortByTerm(vocabulary.size);
    const { starts } = sorted;
    const { pool, starts: units } = vocabulary.strings;
    const ids = vocabulary.getSortedIds();
    for (let at = 0; at < ids.length; at++) {
      const id = ids[at];
      if (starts[id] === starts[id + 1]) continue;
      writeTerm(writer, sorted, id, priors);
      writer.endTerm(pool, units[id], units[id + 1]);
    }
  }

  #addTokens({ count, terms, spellings, bigramCount, bigrams }: Tokens, tag: number): void {
    this.#reserve(count * 2);
    this.#lastDocuments = ensureCapacity(this.#lastDocuments, this.#vocabulary.size);
    const allTerms = this.#terms;
    const payloads = this.#payloads;
    const lastDocuments = this.#lastDocuments;
    const documentStamp = this.#documentEnds.length + 1;
    const start = this.fieldStart;
    const end = Math.min(count, MAX_POSITION - start);
    let at = this.#count;
    for (let token = 0; token < end; token++) {
      allTerms[at] = terms[token];
      payloads[at++] = ((start + token) << TAG_BITS) | tag;
      const spelling = spellings[token];
      if (spelling === NO_TERM || lastDocuments[spelling] === documentStamp) continue;
      lastDocuments[spelling] = documentStamp;
      allTerms[at] = spelling;
      payloads[at++] = NO_POSITION;
    }
    this.#count = at;
    if (count > 0) this.fieldStart += count + FIELD_GAP;
    // Only the frequency of a bigram is read, so each gets position 0, which packs into no bits.
    if (tag > 0) this.#addTerms(bigrams, bigramCount, tag);
  }

  #addTerms(terms: Int32Array, count: number, payload: number): void {
    this.#reserve(count);
    for (let index = 0; index < count; index++) {
      this.#terms[this.#count] = terms[index];
      this.#payloads[this.#count++] = payload;
    }
  }

  /** In the result, the occurrences of term `id` are in `[starts[id], starts[id + 1])`, in document order. */
  #sortByTerm(termCount: number): SortedOccurrences {
    if (this.#sortedPayloads.length < this.#count) {
      this.#sortedDocuments = new Int32Array(this.#terms.length);
      this.#sortedPayloads = new Int32Array(this.#terms.length);
    }
    this.#starts = ensureCapacity(this.#starts, termCount + 2);
    const starts = this.#starts.subarray(0, termCount + 2).fill(0);
    const sorted = { starts, documents: this.#sortedDocuments, payloads: this.#sortedPayloads };
    countTerms(this.#terms, this.#count, starts);
    computePrefixSums(starts);
    for (const [document, end] of this.#documentEnds.entries()) {
      this.#scatterDocument(document, document === 0 ? 0 : this.#documentEnds[document - 1], end, sorted);
    }
    return sorted;
  }

  #scatterDocument(
    document: number,
    start: number,
    end: number,
    { starts, documents, payloads }: SortedOccurrences,
  ): void {
    const terms = this.#terms;
    const unsorted = this.#payloads;
    for (let at = start; at < end; at++) {
      const to = starts[terms[at] + 1]++;
      documents[to] = document;
      payloads[to] = unsorted[at];
    }
  }

  #reserve(extra: number): void {
    this.#terms = ensureCapacity(this.#terms, this.#count + extra);
    this.#payloads = ensureCapacity(this.#payloads, this.#count + extra);
  }
}

// Each long loop has its own function: V8 compiles a running loop (OSR), and would deoptimise at the code after it.
function countTerms(terms: Int32Array, count: number, starts: Int32Array): void {
  for (let at = 0; at < count; at++) starts[terms[at] + 2]++;
}

function computePrefixSums(counts: Int32Array): void {
  for (let at = 1; at < counts.length; at++) counts[at] += counts[at - 1];
}

/** Writes the postings of term `id`. It overwrites `payloads` in place with the gaps between positions. */
function writeTerm(
  writer: PostingsWriter,
  { starts, documents, payloads }: SortedOccurrences,
  id: number,
  priors: Float32Array,
): void {
  for (let at = starts[id], end = starts[id + 1]; at < end;) {
    const first = at;
    const document = documents[at];
    let positionEnd = first;
    let previous = 0;
    let bodyFrequency = 0;
    let fieldBoost = 0;
    let hasPositionlessOccurrence = false;
    for (; at < end && documents[at] === document; at++) {
      const payload = payloads[at];
      if (payload >= 0) {
        payloads[positionEnd++] = (payload >> TAG_BITS) - previous;
        previous = payload >> TAG_BITS;
        if ((payload & BODY_TAG) === BODY_TAG) bodyFrequency++;
        else fieldBoost += payload & BODY_TAG;
      } else if (payload === NO_POSITION) hasPositionlessOccurrence = true;
      else fieldBoost += NO_POSITION - payload;
    }
    if (positionEnd === first && !hasPositionlessOccurrence) continue;
    if (fieldBoost > 0) fieldBoost = Math.min(Math.round(fieldBoost * priors[document]), MAX_FIELD_BOOST);
    writer.add(document, bodyFrequency, positionEnd - first - bodyFrequency, fieldBoost, payloads, first);
  }
}
