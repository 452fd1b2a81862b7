import { randomUUID } from 'node:crypto';
import type { KachiClient } from '../../../protocol/client.ts';
import { type checkLinks, type LinkReport, sortByState } from '../../../protocol/messages/link-checks.ts';
import type { RequestOf } from '../../../protocol/transport/endpoint.ts';
import { sleep } from '../../common/async/concurrency.ts';
import { SiteScope } from '../../common/url/site-scope.ts';
import { withCluster } from '../connection.ts';
import type { GlobalOptions } from '../context.ts';
import { createCrawlDisplay, printCrawlProblems } from '../crawl/progress.ts';
import {
  applyStyle,
  clearProgress,
  formatCount,
  printJson,
  printLine,
  printStderr,
  sanitizeText,
  showProgress,
} from '../terminal.ts';
import { type FormatOptions, requireSingleFormat, toCsv } from './csv.ts';
import { printImportedNote, type RecrawlOptions, readCrawlOverrides } from './site.ts';

type Options = GlobalOptions & RecrawlOptions & FormatOptions & { fail?: boolean; strict?: boolean };

const POLL_INTERVAL_MS = 100;
const MAX_PRINTED_REFERRERS = 5;
const LINK_STATES = ['dead', 'blocked', 'unknown'] as const;
const COLOURS = { dead: 'red', blocked: 'yellow', unknown: 'yellow', warning: 'dim' } as const;

interface Row {
  state: keyof typeof COLOURS;
  status: number | null;
  url: string;
  reason: string;
  from: string[];
}

export async function reportDeadLinks(siteArgument: string, options: Options): Promise<void> {
  requireSingleFormat(options);
  const site = new SiteScope(siteArgument);
  const overrides = readCrawlOverrides(site, options);
  await withCluster(options, ['domain'], async (client) => {
    const crawl = options.crawl ? overrides : undefined;
    const request = { site: site.url, id: randomUUID(), outside: options.outside, crawl };
    const report = await runCheck(client, request).finally(clearProgress);
    if (crawl && !report.crawl) printImportedNote(site);
    const rows = createRows(report);
    if (options.json) printJson(report.links);
    else if (options.csv) process.stdout.write(formatCsv(rows));
    else for (const row of rows) printLine(formatRow(row));
    // The JSON output contains only broken links, so fragment warnings go to standard error.
    if (options.json) for (const row of rows) if (row.state === 'warning') printStderr(formatRow(row));

    const countRows = (state: Row['state']): number => rows.filter((row) => row.state === state).length;
    const countLabels = [
      ...LINK_STATES.map((state) => `${countRows(state)} ${state}`),
      formatCount(countRows('warning'), 'missing #fragment'),
    ];
    printStderr(
      `Checked ${formatCount(report.checked, 'URL')} on ${formatCount(report.pages, 'page')}: ${countLabels.join(', ')}.`,
    );
    if (options.strict ? rows.length > 0 : options.fail && countRows('dead') > 0) process.exitCode = 1;
  });
}

/** Polls a check until it ends, with a progress display. */
async function runCheck(client: KachiClient, request: RequestOf<typeof checkLinks>): Promise<LinkReport> {
  const showCrawlProgress = createCrawlDisplay();
  for (; ; await sleep(POLL_INTERVAL_MS)) {
    const { state, checked, total, crawl } = await client.checkLinks(request);
    const report = state === 'done' && (await client.deadLinks({ site: request.site })).report;
    if (report) {
      if (crawl) printCrawlProblems(crawl);
      return report;
    }
    if (crawl && crawl.state !== 'done') showCrawlProgress(crawl);
    else if (total === 0) showProgress('Reading the pages');
    else showProgress(`Checked ${checked.toLocaleString('en')} of ${formatCount(total, 'URL')}`);
  }
}

function createRows({ links, warnings }: LinkReport): Row[] {
  return [
    ...sortByState(links),
    ...warnings.map((link): Row => ({ ...link, state: 'warning', status: null, reason: 'No such #fragment' })),
  ];
}

function formatCsv(rows: Row[]): string {
  const cells = rows.flatMap(({ url, state, status, reason, from }) =>
    from.map((page) => [url, state, String(status ?? ''), page, reason]),
  );
  return toCsv([['url', 'state', 'status', 'from', 'reason'], ...cells]);
}

function formatRow({ state, status, url, reason, from }: Row): string {
  const referrers = from.slice(0, MAX_PRINTED_REFERRERS).map((page) => `on ${page}`);
  if (from.length > MAX_PRINTED_REFERRERS)
    referrers.push(`and ${formatCount(from.length - MAX_PRINTED_REFERRERS, 'more page')}`);
  const heading = `${applyStyle(COLOURS[state], state.padEnd(7))}  ${String(status ?? '').padEnd(3)}  ${sanitizeText(`${url}  (${reason})`)}`;
  return [heading, ...referrers].join(`\n${' '.repeat(16)}`);
}
