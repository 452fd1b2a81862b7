import type { SiteSummary } from '../../../protocol/messages/crawl.ts';
import { withCluster } from '../connection.ts';
import type { GlobalOptions } from '../context.ts';
import { formatCount, formatTable, formatTime, printJson, printLine, printStderr, sanitizeText } from '../terminal.ts';
import { warnRootPageTarget } from './options.ts';

const PAGE_SIZE = 1000;

export async function listSites(contains: string | undefined, options: GlobalOptions): Promise<void> {
  const sites: SiteSummary[] = [];
  await withCluster(options, ['domain'], async (client) => {
    for (let after: string | undefined = ''; after !== undefined;) {
      const page = await client.listSites({ contains, after, limit: PAGE_SIZE });
      if (page.partial) process.exitCode = 1;
      sites.push(...page.sites);
      after = page.next;
    }
  });
  const rows = sites.map(({ site, state, collection, indexed, queued, failed, dueAt, heldUntil }) =>
    [
      site,
      heldUntil ? `asked to wait until ${formatTime(heldUntil)}` : state,
      indexed,
      queued,
      failed,
      formatTime(dueAt),
      collection,
    ].map(String),
  );
  if (options.json) printJson(sites);
  else if (sites.length === 0)
    printStderr(contains ? `No site's name contains "${contains}".` : 'No site has been crawled or imported.');
  else printLine(formatTable([['SITE', 'STATE', 'INDEXED', 'QUEUED', 'FAILED', 'NEXT DUE', 'COLLECTION'], ...rows]));
  for (const { site, failure } of sites)
    if (failure && !options.json) printStderr(sanitizeText(`${site}: ${failure}.`));
  if (process.exitCode) printStderr('kachi: A domain process did not answer, so its sites are missing.');
}

export async function pauseSite(site: string, options: GlobalOptions): Promise<void> {
  const reply = await withCluster(options, ['domain'], (client) => client.pauseSite({ site }));
  if (options.json) printJson(reply);
  else printLine(`Paused ${reply.sites.join(', ')}. Its pages stay searchable.`);
}

export async function resumeSite(site: string, options: GlobalOptions): Promise<void> {
  const reply = await withCluster(options, ['domain'], (client) => client.resumeSite({ site }));
  if (options.json) printJson(reply);
  else printLine(`Resumed ${reply.sites.join(', ')}. Its crawl continues under "kachi up" or "kachi crawl".`);
}

export async function removePages(target: string, options: GlobalOptions): Promise<void> {
  await withCluster(options, ['domain'], async (client) => {
    const reply = await client.removePages({ target });
    if (options.json) printJson(reply);
    else
      printLine(
        `Removed ${formatCount(reply.removed, 'page')}${reply.sites?.length ? ` of ${reply.sites.join(', ')}` : ''}.`,
      );
    for (const { site, setting } of reply.configured ?? [])
      printStderr(
        `The setting "${setting}" in cluster.yaml names ${site}, so the next "kachi up" crawls it again. Change that setting to keep it out.`,
      );
    warnRootPageTarget(target);
  });
}

export async function explainUrl(url: string, options: GlobalOptions): Promise<void> {
  const reply = await withCluster(options, ['domain'], (client) => client.explain({ url }));
  if (options.json) return printJson(reply);
  printLine(sanitizeText(`${reply.url} is ${reply.indexed ? 'in' : 'not in'} the index.`));
  printLine(sanitizeText(reply.reason));
  const rows = [
    ['Site', reply.site],
    ['Collection', reply.collection],
    ['Links from a seed', reply.depth?.toString()],
    ['Last visited', formatTime(reply.visitedAt)],
    ['Last changed', formatTime(reply.changedAt)],
    ['Next due', formatTime(reply.dueAt)],
  ].filter((row): row is string[] => Boolean(row[1]));
  if (rows.length > 0) printLine(`\n${formatTable(rows)}`);
}
