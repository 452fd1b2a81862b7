import { accessSync, constants, createWriteStream, lstatSync, renameSync, rmSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { getErrorMessage, KachiError } from '../../../../protocol/errors.ts';
import { hasStoredPages } from '../../../common/stored-site.ts';
import { SiteScope } from '../../../common/url/site-scope.ts';
import { withCluster } from '../../connection.ts';
import type { GlobalOptions } from '../../context.ts';
import { clearProgress, formatCount, printJson, printLine, printStderr, showProgress } from '../../terminal.ts';
import { readStoredPages } from '../site.ts';
import { createInfoRecord, createResponseRecord } from './warc-writer.ts';

const gzipAsync = promisify(gzip);

export async function exportSite(siteArgument: string, file: string, options: GlobalOptions): Promise<void> {
  const site = new SiteScope(siteArgument);
  if (file !== '-') requireWritable(file);
  // Each record is a separate gzip member, so that a reader can seek to it.
  const encodeRecord = async (record: Buffer): Promise<Buffer> => (/\.gz$/i.test(file) ? gzipAsync(record) : record);
  await withCluster(options, ['domain'], async (client) => {
    if (!(await hasStoredPages(client, site))) throw site.createNotStoredError();
    const written = { pages: 0, redirects: 0 };
    async function* generateRecords(): AsyncGenerator<Buffer> {
      yield await encodeRecord(createInfoRecord(site.name));
      for await (const batch of readStoredPages(client, site, { withBodies: true })) {
        const pages = batch.filter(({ body, location }) => body ?? location);
        for (const { body } of pages) written[body ? 'pages' : 'redirects']++;
        yield Buffer.concat(await Promise.all(pages.map((page) => encodeRecord(createResponseRecord(page)))));
        showProgress(`Wrote ${formatCount(written.pages, 'page')}`);
      }
    }
    await writeAtomically(file, generateRecords()).finally(clearProgress);
    const summary = `Wrote ${formatCount(written.pages, 'page')} and ${formatCount(written.redirects, 'redirect')}`;
    if (file === '-') printStderr(`${summary}.`);
    else if (options.json) printJson(written);
    else printLine(`${summary} to ${file}.`);
  });
}

function requireWritable(file: string): void {
  try {
    const existing = statSync(file, { throwIfNoEntry: false });
    if (existing?.isDirectory()) throw new Error('it is a directory');
    accessSync(existing ? file : dirname(file), constants.W_OK);
  } catch (error) {
    throw new KachiError('bad_request', `Cannot write ${file}: ${getErrorMessage(error)}`);
  }
}

/**
 * Writes to a temporary file and renames it, so a failure leaves an existing `file` intact. Standard output, pipes,
 * devices and symbolic links are written directly.
 */
async function writeAtomically(file: string, chunks: AsyncIterable<Buffer>): Promise<void> {
  if (file === '-') return pipeline(chunks, process.stdout, { end: false });
  if (lstatSync(file, { throwIfNoEntry: false })?.isFile() === false) return pipeline(chunks, createWriteStream(file));
  const tempPath = `${file}.${process.pid}.part`;
  const removeTempFile = (): void => rmSync(tempPath, { force: true });
  process.once('exit', removeTempFile);
  await pipeline(chunks, createWriteStream(tempPath, { flags: 'wx' }));
  renameSync(tempPath, file);
}
