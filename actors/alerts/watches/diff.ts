import { diffArrays, diffWordsWithSpace } from 'diff';
import { floorToCodePoint } from '../../common/matching/snippet.ts';
import type { DiffLine, DiffRules } from '../schema.ts';
import { hashValues } from '../subscriptions/subscription.ts';
import { CELL_SEPARATOR } from './page-text.ts';
import { differsOnlyInVolatile, type FetchTimes, tokenize } from './volatile.ts';

/** Myers' diff is quadratic in the edit count. Beyond this many edits, cells are compared as sets. */
const MAX_EDITS = 1000;
const MAX_SHOWN_LINES = 200;
const MAX_LINE_LENGTH = 600;
const CONTEXT_LENGTH = 120;
const JSON_TOKEN = /"(?:[^"\\\n]|\\.)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
/** Commas are dropped, so that appending an element changes no other line. */
const JSON_LAYOUT = new Map(Object.entries({ '{': '{\n', '[': '[\n', '}': '\n}', ']': '\n]', ',': '\n', ':': ': ' }));

export interface Diff {
  lines: DiffLine[];
  /** The number of changed lines that did not fit. */
  omitted: number;
  /** Identifies the change, whatever the volatile values of unchanged lines are. */
  digest: string;
}

export interface TextVersions {
  before: string;
  after: string;
  /** `after` as a second fetch returned it, seconds later. */
  refetched: string;
  times: FetchTimes;
}

/** The unit of comparison: a line, or one cell of a table row. */
interface Cell {
  /** The text without the matches of the `ignore` patterns. */
  value: string;
  /** Shared by the cells of one row. A notification shows whole rows. */
  row: { text: string };
  tokens?: string[];
}

type Pair = [old: Cell | undefined, next: Cell | undefined];

/** Returns the diff from `before` to `after`, or undefined if only ignored text and volatile values differ. */
export function computeDiff({ before, after, refetched, times }: TextVersions, rules: DiffRules): Diff | undefined {
  if (before === after) return undefined;
  const patterns = rules.ignore.map((pattern) => new RegExp(pattern, 'g'));
  const [oldCells, newCells, refetchedCells] = [before, after, refetched].map((text) => splitCells(text, patterns));
  const counterparts = findCounterparts(newCells, refetchedCells);
  const isSame = (old: Cell, next: Cell): boolean =>
    old.value === next.value ||
    (!rules.exact &&
      differsOnlyInVolatile(getTokens(old), getTokens(next), counterparts.get(next) ?? getTokens(next), times));
  const all = listRows(alignCells(oldCells, newCells, isSame));
  const changes = all.filter(isChange);
  if (changes.length === 0) return undefined;
  // Times of day are excluded, so that a retry after a crash has the same id although a clock on the page has advanced.
  const digest = hashValues(changes.map(({ type, text }) => [type, text.replace(/\d\d?:\d\d(?::\d\d)?/g, '')]));
  const lines = createExcerpt(all);
  return { lines, omitted: changes.length - lines.filter(isChange).length, digest };
}

const isChange = (line: DiffLine | undefined): boolean => line?.type === 'added' || line?.type === 'removed';
const haveEqualValues = (a: Cell, b: Cell): boolean => a.value === b.value;

function getTokens(cell: Cell): string[] {
  cell.tokens ??= tokenize(cell.value);
  return cell.tokens;
}

function splitCells(text: string, ignore: RegExp[]): Cell[] {
  const removeIgnored = (line: string): string => ignore.reduce((rest, pattern) => rest.replace(pattern, ''), line);
  // Patterns are written for JSON as the server formats it, so they apply before it is formatted again.
  if (isJson(text)) {
    const lines = formatJson(text.split('\n').map(removeIgnored).join('\n'));
    return lines.map((value) => ({ value, row: { text: value } }));
  }
  return text.split('\n').flatMap((line) => {
    const row = { text: line.replaceAll(CELL_SEPARATOR, ' | ') };
    const values = line.split(CELL_SEPARATOR).map((cell) => removeIgnored(cell).replace(/\s+/g, ' ').trim());
    return values.filter(Boolean).map((value) => ({ value, row }));
  });
}

function isJson(text: string): boolean {
  try {
    return typeof JSON.parse(text) === 'object';
  } catch {
    return false;
  }
}

/** One member or element a line. It works on tokens, since parsing would round large numbers. */
function formatJson(json: string): string[] {
  const formatted = (json.match(JSON_TOKEN) ?? []).map((token) => JSON_LAYOUT.get(token) ?? token);
  return formatted.join('').split('\n').filter(Boolean);
}

/** Pairs the cells for which `isSame` holds. Every other cell is paired with undefined. */
function alignCells(oldCells: Cell[], newCells: Cell[], isSame: (old: Cell, next: Cell) => boolean): Pair[] {
  const runs = diffArrays(oldCells, newCells, { comparator: isSame, maxEditLength: MAX_EDITS });
  if (runs) {
    let [oldIndex, nextIndex] = [0, 0];
    return runs.flatMap(({ added, removed, count }) =>
      Array.from(
        { length: count },
        (): Pair => [added ? undefined : oldCells[oldIndex++], removed ? undefined : newCells[nextIndex++]],
      ),
    );
  }
  const [removed, added] = [subtractCells(oldCells, newCells), subtractCells(newCells, oldCells)];
  const isReordered = removed.length + added.length === 0;
  return [
    ...(isReordered ? oldCells : removed).map((cell): Pair => [cell, undefined]),
    ...(isReordered ? newCells : added).map((cell): Pair => [undefined, cell]),
  ];
}

function subtractCells(cells: Cell[], others: Cell[]): Cell[] {
  const values = new Set(others.map(({ value }) => value));
  return cells.filter(({ value }) => !values.has(value));
}

/** For each cell of the first fetch that the second lacks, the tokens that the second has in its position. */
function findCounterparts(fetchedCells: Cell[], refetchedCells: Cell[]): Map<Cell, string[]> {
  const counterparts = new Map<Cell, string[]>();
  for (const { removed, added } of groupHunks(alignCells(fetchedCells, refetchedCells, haveEqualValues))) {
    for (const [index, cell] of removed.entries()) counterparts.set(cell, added[index] ? getTokens(added[index]) : []);
  }
  return counterparts;
}

/** Splits `pairs` after each paired cell. */
function groupHunks(pairs: Pair[]): { removed: Cell[]; added: Cell[] }[] {
  const hunks: { removed: Cell[]; added: Cell[] }[] = [{ removed: [], added: [] }];
  for (const [old, next] of pairs) {
    const { removed, added } = hunks[hunks.length - 1];
    if (old && next) hunks.push({ removed: [], added: [] });
    else if (old) removed.push(old);
    else if (next) added.push(next);
  }
  return hunks;
}

/** One line for each row. A row with a changed cell is listed in its old and its new version. */
function listRows(pairs: Pair[]): DiffLine[] {
  const unpaired = new Set(pairs.flatMap(([old, next]) => (old && next ? [] : [(old ?? next)?.row])));
  const changed = new Set(unpaired);
  for (const [old, next] of pairs) {
    if (unpaired.has(old?.row) || unpaired.has(next?.row)) changed.add(old?.row).add(next?.row);
  }
  const listed = new Set<Cell['row']>();
  const list = (type: DiffLine['type'], { row }: Cell): DiffLine[] => {
    if (listed.has(row)) return [];
    listed.add(row);
    return [{ type, text: row.text }];
  };
  return pairs.flatMap(([old, next]) => [
    ...(old && changed.has(old.row) ? list('removed', old) : []),
    ...(next ? list(changed.has(next.row) ? 'added' : 'same', next) : []),
  ]);
}

/** Returns the changed lines with one line of context, limited to `MAX_SHOWN_LINES`. */
function createExcerpt(all: DiffLine[]): DiffLine[] {
  const shown: DiffLine[] = [];
  for (let start = 0, end = 0; start < all.length && shown.length < MAX_SHOWN_LINES; start = end) {
    while (end < all.length && isChange(all[end]) === isChange(all[start])) end++;
    const run = all.slice(start, end);
    if (isChange(run[0])) shown.push(...highlightHunk(run, MAX_SHOWN_LINES - shown.length));
    else if (start === 0) shown.push(...run.slice(-1));
    else if (end === all.length) shown.push(run[0]);
    else shown.push(...(run.length > 2 ? [run[0], { type: 'gap', text: '' } as const, run[run.length - 1]] : run));
  }
  return shown.map(truncateLine);
}

/** Divides `maxLines` between the removed and the added lines, and highlights the differing words of each pair. */
function highlightHunk(run: DiffLine[], maxLines: number): DiffLine[] {
  const [allRemoved, allAdded] = ['removed', 'added'].map((type) => run.filter((line) => line.type === type));
  const added = allAdded.slice(0, Math.max(Math.ceil(maxLines / 2), maxLines - allRemoved.length));
  const removed = allRemoved.slice(0, maxLines - added.length);
  for (let index = 0; index < Math.min(removed.length, added.length); index++)
    highlightWords(removed[index], added[index]);
  return [...removed, ...added];
}

function highlightWords(old: DiffLine, next: DiffLine): void {
  const runs = diffWordsWithSpace(old.text, next.text, { maxEditLength: MAX_EDITS / 10 }) ?? [];
  for (const [line, other] of [
    [old, 'added'],
    [next, 'removed'],
  ] as const) {
    let index = 0;
    line.marks = [];
    for (const run of runs.filter((each) => !each[other])) {
      if (run.added || run.removed) line.marks.push([index, index + run.value.length]);
      index += run.value.length;
    }
    // After a pure insertion or deletion, an empty range makes `truncateLine` cut the other line at the same offset.
    const commonLength = runs[0] && !runs[0].added && !runs[0].removed ? runs[0].value.length : 0;
    if (line.marks.length === 0 && line.text.length > MAX_LINE_LENGTH) line.marks.push([commonLength, commonLength]);
  }
}

/** Truncates a long line to the part around its first difference. */
function truncateLine(line: DiffLine): DiffLine {
  const { type, text, marks = [] } = line;
  const limit = isChange(line) ? MAX_LINE_LENGTH : CONTEXT_LENGTH;
  if (text.length <= limit) return line;
  const start = floorToCodePoint(text, Math.max(0, (marks[0]?.[0] ?? 0) - CONTEXT_LENGTH));
  const end = floorToCodePoint(text, start + limit);
  const [opening, closing] = [start > 0 ? '…' : '', end < text.length ? '…' : ''];
  const shiftOffset = (index: number): number => Math.min(index, end) - start + opening.length;
  return {
    type,
    text: `${opening}${text.slice(start, end)}${closing}`,
    marks: marks
      .filter(([from, to]) => from < end && from < to)
      .map(([from, to]) => [shiftOffset(from), shiftOffset(to)]),
  };
}
