import { KachiError } from '../../../protocol/errors.ts';
import { withCluster } from '../connection.ts';
import type { GlobalOptions } from '../context.ts';
import { formatCount, printJson, printLine, printStderr } from '../terminal.ts';
import { type CrawlOptions, readCrawlSites, warnWithheldCredentials } from './options.ts';
import { crawlWithProgress } from './progress.ts';

export async function crawlSites(urls: string[], options: GlobalOptions & CrawlOptions): Promise<void> {
  const sites = readCrawlSites(urls, options);
  if (sites.length === 0) throw new KachiError('bad_setting', 'Give a URL to crawl, or a file of them with --seeds.');
  await withCluster(options, ['domain'], async (client, _bus, { settings }) => {
    warnWithheldCredentials(settings, sites);
    const { fetched, indexed, failed, skipped, emptySites, failedSites } = await crawlWithProgress(client, sites);
    const seconds = Number(process.uptime().toFixed(1));
    if (options.json) printJson({ fetched, indexed, failed, skipped, seconds });
    else
      printLine(
        `${formatCount(indexed, 'page')} searchable: ${fetched} fetched, ${failed} failed, ${skipped} skipped, in ${seconds} s.`,
      );
    if (emptySites.length > 0) printStderr(`kachi: No page was indexed from ${emptySites.join(', ')}.`);
    if (indexed === 0 || fetched === 0 || failedSites.length > 0) process.exitCode = 1;
  });
}
