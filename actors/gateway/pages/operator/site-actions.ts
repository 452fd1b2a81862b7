import { html } from 'hono/html';
import { KachiError } from '../../../../protocol/errors.ts';
import { getSite } from '../../../common/url/domains.ts';
import { buildPath } from '../../http/context.ts';
import { catchAsValue } from '../../http/errors.ts';
import { getDisplayHost } from '../../i18n/format.ts';
import { getMessageText, renderNotice, renderPostButton } from '../components.ts';
import { redirectWithFlash } from '../flash.ts';
import { getErrorTitle, redirectWithSuccess, sendPage } from '../layout.ts';
import { addDefaultScheme, type View } from '../view.ts';
import { showClusterPage } from './cluster.ts';
import { fetchSite, SITE_PATH } from './sites.ts';

/** Starts a crawl and redirects to the site's page, which shows its progress or its error. */
export async function addSite(view: View): Promise<Response> {
  const { maxPages, collection } = view.form;
  const seed = addDefaultScheme(view.form.seed);
  const started = await catchAsValue(
    view.client.startCrawl({ id: crypto.randomUUID(), sites: [{ seed, maxPages, collection }] }),
  );
  if (started instanceof KachiError) return showClusterPage(view, started);
  const summary = await catchAsValue(fetchSite(view, getSite(seed)));
  if (summary instanceof KachiError) return redirectWithSuccess(view, 'added', '/cluster');
  const location = buildPath(SITE_PATH, { site: summary.site });
  return summary.state === 'paused'
    ? redirectWithFlash(view, location, view.messages.sites.addedWhilePaused, 'warning')
    : redirectWithFlash(view, location, view.messages.flash.added);
}

export function pauseSite(view: View): Promise<Response> {
  return runAction(view, (site) => view.client.pauseSite({ site }).then(() => view.messages.flash.paused));
}

export function resumeSite(view: View): Promise<Response> {
  return runAction(view, (site) => view.client.resumeSite({ site }).then(() => view.messages.flash.resumed));
}

export function recrawlSite(view: View): Promise<Response> {
  const id = crypto.randomUUID();
  return runAction(view, (site) => view.client.recrawlSite({ site, id }).then(() => view.messages.flash.recrawled));
}

export function moveSite(view: View): Promise<Response> {
  const { collection = '' } = view.form;
  return runAction(view, async (target) => {
    const { moved, sites = [] } = await view.client.moveToCollection({ target, collection });
    return view.messages.sites.moved(moved, sites.map(getDisplayHost).join(', '), collection);
  });
}

export function removeSite(view: View): Promise<Response> {
  return runAction(view, async (target) => {
    const { removed, sites = [] } = await view.client.removePages({ target });
    return view.messages.sites.removed(removed, sites.map(getDisplayHost).join(', '));
  });
}

/** Asks for confirmation. A dry run gives the sites to be removed, and those that the settings would crawl again. */
export async function showRemovalPage(view: View): Promise<Response> {
  const { sites: labels, layout } = view.messages;
  const { site = '' } = view.form;
  const {
    removed,
    sites = [],
    configured = [],
  } = await view.client.removePages({ target: getTarget(view), dryRun: true });
  const title = labels.removeTitle(getDisplayHost(site));
  return sendPage(
    view,
    { title },
    html`<div class="card narrow"><h1>${title}</h1><p class="lead">${labels.removeAbout(removed)}</p>
<ul>${sites.map((name) => html`<li>${getDisplayHost(name)}</li>`)}</ul>
${configured.map(({ site: name, setting }) => renderNotice('warning', labels.recrawlWarnings[setting](getDisplayHost(name))))}
<div class="row">${renderPostButton('/cluster/remove', layout.remove, { site }, 'danger')}<a href="/cluster">${layout.cancel}</a></div></div>`,
  );
}

/** The form's site as an origin, since a bare host would also match the sites on its other ports. */
function getTarget({ form: { site = '' } }: View): string {
  return `http://${site}`;
}

/** Runs `action` and redirects to the referring page, with its result or its error as the flash message. */
async function runAction(view: View, action: (target: string) => Promise<string>): Promise<Response> {
  const { site, from } = view.form;
  const location = from === 'site' ? buildPath(SITE_PATH, { site }) : '/cluster';
  const result = await catchAsValue(action(getTarget(view)));
  return result instanceof KachiError
    ? redirectWithFlash(view, location, `${getErrorTitle(view, result)}. ${getMessageText(view, result)}`, 'error')
    : redirectWithFlash(view, location, result);
}
