import type { Stats } from '../../../protocol/messages/reports.ts';
import { KIB } from '../../../protocol/units.ts';
import { SiteScope } from '../../common/url/site-scope.ts';
import { withCluster } from '../connection.ts';
import type { GlobalOptions } from '../context.ts';
import { applyStyle, formatCount, formatTable, printJson, printLine, printStderr } from '../terminal.ts';

const MAX_PRINTED_ROWS = 20;

export async function showStats(siteArgument: string | undefined, options: GlobalOptions): Promise<void> {
  const site = siteArgument === undefined ? undefined : new SiteScope(siteArgument).name;
  await withCluster(options, ['domain'], async (client) => {
    const stats = await client.stats({ site });
    if (options.json) printJson(stats);
    else printStats(stats);
    if (!stats.partial) return;
    printStderr('kachi: A domain process did not answer, so its domains are missing.');
    process.exitCode = 1;
  });
}

function printStats(stats: Stats): void {
  const { pages, bytes, urls, links, domains, domainCount, servers, serverCount } = stats;
  const location = `${formatCount(serverCount, 'server')} in ${formatCount(domainCount, 'domain')}`;
  printLine(`${formatCount(pages, 'page')} (${formatBytes(bytes)}) on ${location}; ${formatCount(urls, 'URL')} known.`);
  printLine(`${formatCount(links.internal, 'link')} within sites, and ${formatCell(links.external)} to other sites.`);
  if (domainCount > 1) {
    const rows = domains.map((entry) => [
      entry.domain,
      entry.pages,
      formatBytes(entry.bytes),
      entry.serverCount,
      entry.links.internal,
      entry.links.external,
    ]);
    printSection(['Domain', 'Pages', 'Size', 'Servers', 'Internal links', 'External links'], rows, domainCount);
  }
  printSection(
    ['Server', 'Pages', 'Software'],
    servers.map(({ origin, pages, software }) => [origin, pages, software]),
    serverCount,
  );
  printSection(['Software', 'Servers'], Object.entries(stats.software));
  printSection(['Type', 'URLs'], Object.entries(stats.types));
  printSection(['Size', 'Pages'], Object.entries(stats.sizes));
  printSection(['Status', 'URLs'], Object.entries(stats.statuses));
  printSection(['Depth', 'Pages'], Object.entries(stats.depths));
}

function printSection(header: string[], rows: (string | number)[][], total = rows.length): void {
  if (rows.length === 0) return;
  const [heading, ...lines] = formatTable([
    header,
    ...rows.slice(0, MAX_PRINTED_ROWS).map((row) => row.map(formatCell)),
  ]).split('\n');
  printLine(['', applyStyle('bold', heading), ...lines].join('\n'));
  if (total > MAX_PRINTED_ROWS) printLine(`… and ${formatCell(total - MAX_PRINTED_ROWS)} more`);
}

function formatCell(value: string | number): string {
  return value.toLocaleString('en');
}

function formatBytes(bytes: number): string {
  const units = ['bytes', 'KB', 'MB', 'GB', 'TB'];
  const exponent = Math.max(
    0,
    units.findLastIndex((_, power) => bytes >= KIB ** power),
  );
  return `${(bytes / KIB ** exponent).toFixed(exponent === 0 ? 0 : 1)} ${units[exponent]}`;
}
