import { createClient, type KachiClient } from '../../../protocol/client.ts';
import { KachiError } from '../../../protocol/errors.ts';
import type { ActorHealth, Overview } from '../../../protocol/messages/cluster.ts';
import { STATUS_INTERVAL_MS } from '../../../protocol/messages/status.ts';
import { Bus } from '../../../protocol/transport/bus.ts';
import { runPeriodically } from '../../common/async/concurrency.ts';
import { describeActor, fetchOverview, listEvents, summarizeHealth } from '../../gateway/cluster-health.ts';
import { formatBytes, formatNumber } from '../../gateway/i18n/format.ts';
import { en } from '../../gateway/i18n/messages.ts';
import { CHART_METRICS, countDocuments, MetricsHistory } from '../../gateway/metrics-history.ts';
import { resolveRunningCluster } from '../connection.ts';
import { createCommandContext, type GlobalOptions } from '../context.ts';
import {
  formatTable,
  formatTime,
  printJson,
  printLine,
  printStderr,
  sanitizeText,
  waitForStopSignal,
} from '../terminal.ts';

const CLEAR_SCREEN = '\x1b[H\x1b[2J';
const SPARKLINE_BARS = '▁▂▃▄▅▆▇█';
const CHART_WIDTH = 40;
const MAX_PRINTED_SITES = 10;
const MAX_FOLLOW_EVENTS = 5;
const RETRY_TIMEOUT_MS = 2000;

export async function showStatus(options: GlobalOptions & { follow?: boolean }): Promise<void> {
  const bus = await Bus.connect(resolveRunningCluster(await createCommandContext(options)));
  const client = createClient(bus, { retryTimeoutMs: RETRY_TIMEOUT_MS });
  if (!options.follow) {
    const overview = await fetchOverview(client, client.status);
    if (options.json) overview.actors.forEach(printJson);
    else printLine(formatActorTable(overview.actors));
    for (const text of [formatEvents(overview), formatHealth(overview)]) if (text) printStderr(text);
  } else if (options.json) {
    client.onStatus(printJson);
    await waitForStopSignal();
  } else {
    const controller = new AbortController();
    await Promise.race([showDashboard(client, controller.signal), waitForStopSignal()]);
    controller.abort();
  }
  await client.close();
}

/** Redraws the dashboard until `signal` aborts. */
async function showDashboard(client: KachiClient, signal: AbortSignal): Promise<void> {
  const history = new MetricsHistory(CHART_WIDTH);
  await printDashboard(client, history);
  await runPeriodically(STATUS_INTERVAL_MS, signal, () => printDashboard(client, history));
}

async function printDashboard(client: KachiClient, history: MetricsHistory): Promise<void> {
  const [overview, sites] = await Promise.all([fetchOverview(client, client.status), fetchSiteTable(client)]);
  const { actors } = overview;
  const running = actors.filter(({ health }) => health === 'up');
  for (const actor of running) history.recordStatus(actor);
  history.takeSample(running);
  const sections =
    actors.length > 0
      ? [
          en.count.pages(countDocuments(actors)),
          formatCharts(history),
          formatActorTable(actors),
          formatEvents(overview, MAX_FOLLOW_EVENTS),
          formatHealth(overview),
          sites,
        ]
      : ['No actor answers.'];
  printLine((process.stdout.isTTY ? CLEAR_SCREEN : '\n') + sections.filter(Boolean).join('\n\n'));
}

function formatCharts(history: MetricsHistory): string {
  return formatTable(
    CHART_METRICS.map((name) => {
      const values = history.samples.map((sample) => sample[name] ?? 0);
      const peak = Math.max(...values) || 1;
      const latest = history.getLatestValue(name);
      const bars = values
        .map((value) => SPARKLINE_BARS[Math.round((value / peak) * (SPARKLINE_BARS.length - 1))])
        .join('');
      return [
        en.cluster.charts[name],
        bars.padStart(CHART_WIDTH),
        latest === undefined ? '-' : `${formatNumber(latest)} ${en.cluster.units[name]}`,
      ];
    }),
  );
}

function formatActorTable(actors: ActorHealth[]): string {
  const rows = actors.map((actor) => [
    actor.kind,
    actor.id,
    actor.machine,
    String(actor.pid),
    actor.health === 'up' ? actor.state : actor.health,
    actor.health === 'down' ? '-' : en.times.formatDuration(Math.max(0, Date.now() - actor.startedAt)),
    actor.health === 'down' ? '-' : String(actor.restarts),
    formatBytes(actor.memory),
    [actor.problem, describeActor(actor, en)].filter(Boolean).join(' '),
  ]);
  return formatTable([['KIND', 'ID', 'MACHINE', 'PID', 'STATE', 'UPTIME', 'RESTARTS', 'MEMORY', ''], ...rows]);
}

function formatEvents(overview: Overview, limit = Number.POSITIVE_INFINITY): string {
  const rows = listEvents(overview, en)
    .slice(-limit)
    .map(({ at, machine, description, cause = '' }) => [formatTime(at), machine, `${description} ${cause}`]);
  return rows.length > 0 ? formatTable(rows) : '';
}

/** Returns an empty string if the cluster is healthy. */
function formatHealth(overview: Overview): string {
  const { severity, text } = summarizeHealth(overview, en);
  return severity === 'success' ? '' : sanitizeText(`${text}. ${overview.problem ?? ''}`).trimEnd();
}

/** Formats the sites with the longest queues. Returns an empty string if the NATS user may not call `listSites`. */
async function fetchSiteTable(client: KachiClient): Promise<string> {
  const reply = await client.listSites({ limit: 1000 }).catch(KachiError.from);
  if (reply instanceof KachiError) return reply.code === 'denied' ? '' : sanitizeText(reply.message);
  const busiestSites = reply.sites.sort((a, b) => b.queued - a.queued).slice(0, MAX_PRINTED_SITES);
  if (busiestSites.length === 0) return '';
  const rows = busiestSites.map(({ site, state, indexed, queued, failed }) => [
    site,
    state,
    ...[indexed, queued, failed].map(formatNumber),
  ]);
  const more = reply.total > busiestSites.length ? `\n${en.search.more(reply.total - busiestSites.length)}` : '';
  return formatTable([['SITE', 'STATE', 'INDEXED', 'QUEUED', 'FAILED'], ...rows]) + more;
}
