import { html } from 'hono/html';
import { KachiError } from '../../../../protocol/errors.ts';
import type { ActorHealth, Overview } from '../../../../protocol/messages/cluster.ts';
import type { ActorKind } from '../../../../protocol/messages/status.ts';
import { sumBy } from '../../../common/arrays.ts';
import {
  type ClusterEvent,
  describeActor,
  fetchOverview,
  hasRestartedRecently,
  isUnhealthy,
  listEvents,
  summarizeHealth,
} from '../../cluster-health.ts';
import { SAMPLE_INTERVAL_MS } from '../../cluster-monitor.ts';
import { buildPath } from '../../http/context.ts';
import { catchAsValue } from '../../http/errors.ts';
import type { Html } from '../../http/response.ts';
import { formatBytes, formatNumber } from '../../i18n/format.ts';
import type { Messages } from '../../i18n/messages.ts';
import { CHART_METRICS, countDocuments, type MetricsHistory, type MetricsSample } from '../../metrics-history.ts';
import {
  type Column,
  type Content,
  renderBadge,
  renderMessage,
  renderNotice,
  renderRelativeTime,
  renderTable,
} from '../components.ts';
import { renderAutoRefreshControls, renderError, sendPage } from '../layout.ts';
import type { View } from '../view.ts';
import { renderExplainForm } from './explain.ts';
import { renderAddSiteForm, renderSiteFilter, renderSiteTable } from './sites.ts';

const CHART_HEIGHT = 100;
const SAMPLES_PER_MINUTE = 60_000 / SAMPLE_INTERVAL_MS;

/** Renders `metric` as an SVG chart, with the latest sample at the right. The caption is its text alternative. */
export function renderChart(
  { messages: { cluster } }: View,
  history: MetricsHistory,
  metric: keyof MetricsSample,
): Html {
  const values = history.samples.map((sample) => sample[metric] ?? 0);
  const peak = Math.max(0, ...values);
  // The x axis spans only the minutes that have samples, so that a short history fills the chart.
  const minutes = Math.max(1, Math.ceil(values.length / SAMPLES_PER_MINUTE));
  const width = minutes * SAMPLES_PER_MINUTE - 1;
  const left = width + 1 - values.length;
  const points = values
    .map((value, index) => `${left + index},${Math.round(CHART_HEIGHT * (1 - value / (peak || 1)))}`)
    .join(' ');
  const latest = history.getLatestValue(metric);
  return html`<figure class="card chart"><figcaption>${cluster.charts[metric]}
<strong>${latest === undefined ? '–' : formatNumber(latest)} <small>${cluster.units[metric]}</small></strong></figcaption>
<svg viewBox="0 0 ${width} ${CHART_HEIGHT}" preserveAspectRatio="none" aria-hidden="true"><line x2="${width}" y1="${CHART_HEIGHT}" y2="${CHART_HEIGHT}"/>
<polygon points="${left},${CHART_HEIGHT} ${points} ${width},${CHART_HEIGHT}"/><polyline points="${points}"/></svg>
<div class="row heading"><span>${cluster.chartRange(minutes)}</span><span>${cluster.peak} ${formatNumber(peak)}</span></div></figure>`;
}

const SITES_PER_PAGE = 25;
const DEFAULT_EVENT_COUNT = 5;
/** The actor kinds of each pipeline stage, in data flow order. */
const STAGES: [keyof Messages['cluster']['stages'], ActorKind[]][] = [
  ['crawl', ['domain']],
  ['index', ['shard']],
  ['answer', ['broker', 'verifier', 'alerts', 'gateway']],
];

/** Each section renders its own error, since this page must work during a partial outage. */
export async function showClusterPage(view: View, error?: KachiError): Promise<Response> {
  const { cluster, layout, sites: messages, explain } = view.messages;
  const { after, contains, events } = view.form;
  const { monitor } = view.gateway;
  const sites = await catchAsValue(view.client.listSites({ after, contains, limit: SITES_PER_PAGE }));
  // Fetched after `sites`, so that an unresponsive process that delayed that request is already reported as `slow`.
  const overview = await fetchOverview(view.client, () => monitor.listStatuses());
  const machines = [...Map.groupBy(overview.actors, ({ machine: renderMachine }) => renderMachine)].sort(([a], [b]) =>
    a.localeCompare(b),
  );
  const hasMultiplePages = !(sites instanceof KachiError) && sites.total > SITES_PER_PAGE;
  return sendPage(
    view,
    { title: layout.cluster, error },
    html`<div class="row heading"><div class="row"><h1>${layout.cluster}</h1><span class="row" id="health" data-live>${renderHealth(view, overview)}</span></div>
${renderAutoRefreshControls(view, buildPath('/cluster', { after, contains, events }))}</div>
<div id="problems" data-live>${renderProblems(view, overview)}</div>
<div class="charts" id="charts" data-live>${CHART_METRICS.map((name) => renderChart(view, monitor.history, name))}</div>
<section><div class="row heading"><h2>${messages.title}</h2><div class="row">${(hasMultiplePages || contains) && renderSiteFilter(view)}<a class="button secondary" href="/cluster/keys">${view.messages.keys.title}</a></div></div>
<div id="sites" data-live>${sites instanceof KachiError ? renderError(view, sites) : renderSiteTable(view, sites)}</div>
<div class="two-columns"><div class="card"><h3>${messages.add}</h3>${renderAddSiteForm(view)}</div><div class="card"><h3>${explain.title}</h3>${renderExplainForm(view)}</div></div></section>
<section><h2>${cluster.machines}</h2><div id="machines" data-live>${machines.map(([name, members]) => renderMachine(view, name, members))}</div></section>
<div id="events" data-live>${renderEvents(view, overview)}</div>`,
  );
}

function getSeverity(actor: ActorHealth): 'success' | 'warning' | 'error' {
  if (actor.health === 'down') return 'error';
  return isUnhealthy(actor) || hasRestartedRecently(actor) ? 'warning' : 'success';
}

function describeState({ messages }: View, { health, state }: ActorHealth): string {
  return messages.cluster.states[health === 'up' ? state : health] ?? state;
}

function renderHealth({ messages }: View, overview: Overview): Content {
  const { severity, text } = summarizeHealth(overview, messages);
  const summary = renderBadge(severity, text);
  return [
    severity === 'warning' ? html`<a href="#events">${summary}</a>` : summary,
    html`<span class="muted small">${messages.count.pages(countDocuments(overview.actors))}</span>`,
  ];
}

/** Summarises the unhealthy actors at the top of the page, since their cards are far below. */
function renderProblems(view: View, { actors, problem: clusterProblem }: Overview): Content {
  const lines = actors.filter(isUnhealthy).map((actor) => {
    const detail =
      actor.health === 'up' && actor.problem ? renderMessage(view, actor.problem) : describeState(view, actor);
    return html`<div><strong>${view.messages.cluster.kinds[actor.kind]} ${actor.id}</strong>: ${detail}</div>`;
  });
  if (clusterProblem) lines.unshift(html`<div>${renderMessage(view, clusterProblem)}</div>`);
  return lines.length > 0 && renderNotice('error', lines);
}

function renderEvents(view: View, overview: Overview): Content {
  const labels = view.messages.cluster.events;
  const events = listEvents(overview, view.messages).toReversed();
  const shown = view.form.events === 'all' ? events : events.slice(0, DEFAULT_EVENT_COUNT);
  const columns: Column<ClusterEvent>[] = [
    { heading: labels.time, renderCell: ({ at }) => renderRelativeTime(view, at) },
    { heading: labels.machine, renderCell: (event) => event.machine },
    {
      heading: labels.description,
      kind: 'wide',
      renderCell: ({ description, cause }) => html`${description} ${cause && renderMessage(view, cause)}`,
    },
  ];
  return (
    events.length > 0 &&
    html`<section><h2>${labels.title}</h2>${renderTable(labels.title, columns, shown)}
${shown.length < events.length && html`<p><a href="/cluster?events=all#events">${labels.earlier(events.length - shown.length)}</a></p>`}</section>`
  );
}

function renderMachine(view: View, name: string, actors: ActorHealth[]): Html {
  const { cluster, count } = view.messages;
  const running = actors.filter(({ health }) => health !== 'down');
  const memory = sumBy(Map.groupBy(running, ({ pid }) => pid).values(), ([first]) => first.memory);
  const stages = STAGES.map(([stage, kinds]) => {
    const members = kinds.flatMap((kind) => actors.filter((actor) => actor.kind === kind));
    return (
      members.length > 0 &&
      html`<div><h4>${cluster.stages[stage]}</h4><ul class="actors">${members.map((actor) => renderActor(view, actor))}</ul></div>`
    );
  });
  return html`<div class="card machine"><div class="row heading"><h3>${name}</h3><span class="muted small">${count.actors(actors.length)} · ${formatBytes(memory)}</span></div>
<div class="stages">${stages}</div></div>`;
}

function renderActor(view: View, actor: ActorHealth): Html {
  const { messages } = view;
  const severity = getSeverity(actor);
  const uptime = messages.actor.uptime(messages.times.formatDuration(Math.max(0, Date.now() - actor.startedAt)));
  return html`<li class="actor ${severity}"><div class="row heading"><strong>${messages.cluster.kinds[actor.kind]}</strong>${renderBadge(severity, describeState(view, actor))}</div>
<div>${describeActor(actor, messages)}</div>${actor.problem && html`<div class="error-text">${renderMessage(view, actor.problem)}</div>`}
<div class="muted">${actor.id} · PID ${actor.pid} · ${formatBytes(actor.memory)}</div>
${actor.health !== 'down' && html`<div class="muted">${uptime}${actor.restarts > 0 && html` · <strong>${messages.actor.restarts(actor.restarts)}</strong>`}</div>`}</li>`;
}
