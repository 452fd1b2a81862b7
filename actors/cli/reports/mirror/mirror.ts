import { join } from 'node:path';
import { SiteScope } from '../../../common/url/site-scope.ts';
import { withCluster } from '../../connection.ts';
import type { GlobalOptions } from '../../context.ts';
import {
  clearProgress,
  formatCount,
  printJson,
  printLine,
  printStderr,
  sanitizeText,
  showProgress,
} from '../../terminal.ts';
import { type RecrawlOptions, readCrawlOverrides, recrawlSite } from '../site.ts';
import { MirrorBuilder } from './builder.ts';
import { MirrorDirectory } from './directory.ts';

const MAX_PRINTED_MISSING = 10;

export async function mirrorSite(
  siteArgument: string,
  root: string,
  options: GlobalOptions & RecrawlOptions,
): Promise<void> {
  const site = new SiteScope(siteArgument);
  const overrides = readCrawlOverrides(site, options);
  const directory = new MirrorDirectory(root, site.name);
  await withCluster(options, ['domain'], async (client) => {
    if (options.crawl) await recrawlSite(client, site, overrides);
    const { counts } = directory;
    const builder = new MirrorBuilder(client, site, directory, {
      outside: options.outside,
      encoding: (await client.lastCrawl({ site: site.name })).encoding,
      onProgress: () => showProgress(`Mirroring: ${formatCount(counts.written + counts.unchanged, 'file')}`),
    });
    const startPagePath = join(root, await builder.run().finally(clearProgress));
    const { pageCount, missing } = builder;
    for (const { url, reason } of missing.slice(0, MAX_PRINTED_MISSING))
      printStderr(sanitizeText(`Not copied: ${url}: ${reason}`));
    if (missing.length > MAX_PRINTED_MISSING)
      printStderr(`… and ${formatCount(missing.length - MAX_PRINTED_MISSING, 'more file')}`);
    if (options.json) return printJson({ pages: pageCount, ...counts, missing, start: startPagePath });
    const files = `${formatCount(counts.written, 'file')} written, ${counts.unchanged} unchanged, ${counts.removed} removed`;
    printLine(`Mirrored ${formatCount(pageCount, 'page')}: ${files}. Open ${startPagePath}`);
  });
}
