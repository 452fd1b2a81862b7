import { MIB } from '../../../protocol/units.ts';
import { Vocabulary } from '../../common/analysis/vocabulary.ts';
import { sumBy } from '../../common/arrays.ts';
import { FAST_COMPRESSION, HIGH_COMPRESSION } from '../../common/storage/compression.ts';
import { type ColumnName, type Columns, createColumn, writeColumns } from '../segment/columns.ts';
import { PostingsCursor } from '../segment/postings-cursor.ts';
import { PostingsBlock } from '../segment/postings-format.ts';
import { PostingsWriter } from '../segment/postings-writer.ts';
import { PageCache, SegmentFileWriter } from '../segment/segment-file.ts';
import { type SegmentMetadata, SegmentReader } from '../segment/segment-reader.ts';
import { TermCursor } from '../segment/term-dictionary.ts';
import { TextStreamWriter } from '../segment/text-stream.ts';

export interface MergeJob {
  path: string;
  /** Adjacent segments, oldest first, so that document ids stay sorted. */
  sources: { path: string; deletions: Uint8Array }[];
  /** The shard has no pending changes, so the text is compressed at the slower, higher level. */
  isIdle: boolean;
}

/** Every source is read from start to end, so the cache need only hold the pages that cursors are on. */
const MERGE_CACHE_BYTES = 2 * MIB;
const DROPPED = -1;

interface MergeSource {
  segment: SegmentReader;
  /** The ranges of consecutive live documents. */
  liveRanges: { start: number; end: number }[];
  /** For each document, its number in the merged segment, or `DROPPED`. */
  docMap: Int32Array;
}

/** Writes the live documents of `sources` as one segment at `path`. */
export function mergeSegments({ path, sources, isIdle }: MergeJob): void {
  const cache = new PageCache(MERGE_CACHE_BYTES);
  const segments: SegmentReader[] = [];
  const file = new SegmentFileWriter<SegmentMetadata>(path);
  try {
    for (const source of sources) segments.push(new SegmentReader(source.path, cache, source.deletions));
    writeMergedSegment(
      file,
      createMergeSources(segments),
      new TextStreamWriter(file, isIdle ? HIGH_COMPRESSION : FAST_COMPRESSION),
    );
  } finally {
    file.close();
    for (const segment of segments) segment.file.close();
  }
}

function writeMergedSegment(
  file: SegmentFileWriter<SegmentMetadata>,
  sources: MergeSource[],
  textWriter: TextStreamWriter,
): void {
  const documentCount = sumBy(sources, ({ segment }) => segment.documentCount - segment.deletedCount);
  const mergeColumn = <Name extends ColumnName>(name: Name, transform?: ColumnTransform<Name>): Columns[Name] => {
    const merged = createColumn(name, documentCount);
    for (const source of sources) {
      const column = source.segment.readColumn(name);
      transform?.(column, source);
      for (const { start, end } of source.liveRanges) merged.set(column.subarray(start, end), source.docMap[start]);
    }
    return merged;
  };
  const sites = new Vocabulary();
  const loadedColumns = {
    textStarts: mergeColumn('textStarts', (starts, source) => copyText(source, starts, textWriter)),
    sites: mergeColumn('sites', (column, source) => renumberSites(source, column, sites)),
    lengths: mergeColumn('lengths'),
    priors: mergeColumn('priors'),
  };
  const text = textWriter.finish();
  const columns = writeColumns(file, (name) => (loadedColumns as Partial<Columns>)[name] ?? mergeColumn(name));
  const postings = new PostingsWriter(file, loadedColumns);
  mergePostings(sources, postings);
  file.finish({ documents: documentCount, columns, sites: sites.listTerms(), text, dictionary: postings.finish() });
}

/** Rewrites a source's `column` in place, to the values for the merged segment. */
type ColumnTransform<Name extends ColumnName> = (column: Columns[Name], source: MergeSource) => void;

function createMergeSources(segments: SegmentReader[]): MergeSource[] {
  let next = 0;
  return segments.map((segment) => {
    const docMap = new Int32Array(segment.documentCount).fill(DROPPED);
    const liveRanges: MergeSource['liveRanges'] = [];
    for (let document = 0; document < segment.documentCount; document++) {
      const start = document;
      while (document < segment.documentCount && !segment.isDeleted(document)) docMap[document++] = next++;
      if (document > start) liveRanges.push({ start, end: document });
    }
    return { segment, liveRanges, docMap };
  });
}

function copyText({ segment, liveRanges }: MergeSource, starts: Float64Array, writer: TextStreamWriter): void {
  for (const { start, end } of liveRanges) {
    const shift = writer.length - starts[start];
    writer.copy(segment.text, starts[start], starts[end] ?? segment.text.starts.at(-1));
    for (let document = start; document < end; document++) starts[document] += shift;
  }
}

function renumberSites({ segment }: MergeSource, column: Int32Array, sites: Vocabulary): void {
  const ids = segment.sites.map((site) => sites.intern(site));
  for (let document = 0; document < column.length; document++) column[document] = ids[column[document]];
}

function mergePostings(mergeSources: MergeSource[], writer: PostingsWriter): void {
  let sources = mergeSources.flatMap(({ segment, docMap }) => {
    const terms = new TermCursor(segment.dictionary);
    if (!terms.next()) return [];
    return { terms, postings: new PostingsCursor(segment.file, terms), docMap };
  });
  const minTermSources: typeof sources = [];
  while (sources.length > 0) {
    let count = 0;
    for (const source of sources) {
      const order = count === 0 ? 0 : source.terms.compareCursor(minTermSources[0].terms);
      if (order < 0) count = 0;
      if (order <= 0) minTermSources[count++] = source;
    }
    for (let index = 0; index < count; index++) {
      minTermSources[index].postings.reset(minTermSources[index].terms);
      copyPostings(minTermSources[index].postings, minTermSources[index].docMap, writer);
    }
    writer.endTerm(minTermSources[0].terms.units, 0, minTermSources[0].terms.length);
    for (let index = 0; index < count; index++)
      if (!minTermSources[index].terms.next()) sources = sources.toSpliced(sources.indexOf(minTermSources[index]), 1);
  }
}

const block = new PostingsBlock();

function copyPostings(cursor: PostingsCursor, docMap: Int32Array, writer: PostingsWriter): void {
  while (cursor.readNextBlock(block)) {
    const { count, documents, bodyFrequencies, otherFrequencies, fieldBoosts, positionGaps } = block;
    for (let index = 0, from = 0; index < count; from += bodyFrequencies[index] + otherFrequencies[index++]) {
      const document = docMap[documents[index]];
      if (document !== DROPPED)
        writer.add(document, bodyFrequencies[index], otherFrequencies[index], fieldBoosts[index], positionGaps, from);
    }
  }
}
