import { accessSync, constants, createReadStream, statSync } from 'node:fs';
import type { KachiClient } from '../../../../protocol/client.ts';
import { getErrorMessage, KachiError } from '../../../../protocol/errors.ts';
import { importCollection, type LogHeads } from '../../../../protocol/messages/pages.ts';
import type { ArchivedResponse } from '../../../../protocol/messages/reports.ts';
import { MIB } from '../../../../protocol/units.ts';
import { sleep } from '../../../common/async/concurrency.ts';
import { withCluster } from '../../connection.ts';
import { type GlobalOptions, readOption } from '../../context.ts';
import {
  clearProgress,
  formatCount,
  printJson,
  printLine,
  printStderr,
  sanitizeText,
  showProgress,
} from '../../terminal.ts';
import { type Input, openInput } from './input.ts';
import { type InputEntry, readJsonLines } from './json-lines.ts';

const BATCH_BYTES = 2 * MIB;
/** Added to each entry's length, so that a batch of blank lines also reaches `BATCH_BYTES`. */
const LINE_OVERHEAD_BYTES = 16;
const POLL_INTERVAL_MS = 50;
const MAX_PRINTED_REJECTIONS = 100;

export async function importFiles(files: string[], options: GlobalOptions & { collection?: string }): Promise<void> {
  const collection = readOption('--collection', importCollection, options.collection);
  for (const file of files) if (file !== '-') requireReadable(file);
  await withCluster(options, ['domain'], async (client) => {
    const importer = new Importer(client, collection);
    for (const file of files) await importer.importFile(file);
    await importer.waitUntilSearchable();
    const { indexedCount: indexed, rejectedCount: rejected, entryNoun } = importer;
    if (rejected > MAX_PRINTED_REJECTIONS)
      printStderr(`… and ${formatCount(rejected - MAX_PRINTED_REJECTIONS, `more rejected ${entryNoun}`)}`);
    if (options.json) printJson({ indexed, rejected });
    else
      printLine(
        `Indexed ${formatCount(indexed, 'page')}${rejected > 0 ? `, and rejected ${formatCount(rejected, entryNoun)}` : ''}.`,
      );
    if (rejected > 0) process.exitCode = 1;
  });
}

function requireReadable(file: string): void {
  try {
    accessSync(file, constants.R_OK);
    if (statSync(file).isDirectory()) throw new Error('it is a directory');
  } catch (error) {
    throw new KachiError('bad_request', `Cannot read ${file}: ${getErrorMessage(error)}`);
  }
}

class Importer {
  indexedCount = 0;
  rejectedCount = 0;
  /** The noun for an entry of the most recent file, "line" or "record", for the summary. */
  entryNoun = 'line';
  readonly #client: KachiClient;
  readonly #collection: string | undefined;
  readonly #heads: LogHeads = {};

  constructor(client: KachiClient, collection: string | undefined) {
    this.#collection = collection;
    this.#client = client;
  }

  /**
   * Reads the next batch while the previous one is being stored. Batches are sent in order, so a URL's last entry wins.
   */
  async importFile(file: string): Promise<void> {
    let pendingSend: Promise<void> = Promise.resolve();
    let batch: InputEntry[] = [];
    let bytes = 0;
    let format: Input['format'] = 'json-lines';
    async function* readEntries(): AsyncGenerator<InputEntry[]> {
      let number = 0;
      try {
        const input = await openInput(
          file === '-' ? process.stdin : createReadStream(file, { highWaterMark: MIB / 4 }),
        );
        ({ format } = input);
        const parseEntries = format === 'warc' ? (await import('./warc-reader.ts')).readWarc : readJsonLines;
        for await (const entries of parseEntries(input.chunks)) {
          number = entries.at(-1)?.number ?? number;
          yield entries;
        }
      } catch (error) {
        yield [
          { number: number + 1, length: 0, error: `The rest of the file cannot be read: ${getErrorMessage(error)}.` },
        ];
      }
    }
    for await (const entries of readEntries()) {
      for (const entry of entries) {
        batch.push(entry);
        bytes += entry.length + LINE_OVERHEAD_BYTES;
      }
      if (bytes < BATCH_BYTES) continue;
      await pendingSend;
      pendingSend = this.#sendBatch(file, format, batch);
      // Suppress the unhandled rejection. The promise is awaited before the next batch is sent.
      pendingSend.catch(() => undefined);
      batch = [];
      bytes = 0;
    }
    await pendingSend;
    await this.#sendBatch(file, format, batch);
  }

  async waitUntilSearchable(): Promise<void> {
    while (!(await this.#client.searchable({ heads: this.#heads })).searchable) {
      showProgress(`Stored ${formatCount(this.indexedCount, 'page')}; waiting for the shards`);
      await sleep(POLL_INTERVAL_MS);
    }
    clearProgress();
  }

  async #sendBatch(file: string, format: Input['format'], entries: InputEntry[]): Promise<void> {
    const validEntries = entries.filter((entry) => 'value' in entry);
    const values = validEntries.map(({ value }) => value);
    const reply = await (format === 'warc'
      ? this.#client.importResponses({ responses: values as ArchivedResponse[], collection: this.#collection })
      : this.#client.importPages({ pages: values, collection: this.#collection, wait: false }));
    this.entryNoun = format === 'warc' ? 'record' : 'line';
    Object.assign(this.#heads, reply.heads);
    this.indexedCount += reply.indexed;
    const rejections = [
      ...entries.filter((entry) => 'error' in entry),
      ...reply.rejected.map(({ index, reason }) => ({ number: validEntries[index].number, error: reason })),
    ];
    for (const { number, error } of rejections.sort((a, b) => a.number - b.number)) {
      if (++this.rejectedCount <= MAX_PRINTED_REJECTIONS)
        printStderr(sanitizeText(`${file}:${format === 'warc' ? ' record ' : ''}${number}: ${error}`));
    }
    showProgress(`Stored ${formatCount(this.indexedCount, 'page')}`);
  }
}
