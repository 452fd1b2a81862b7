import { LINK_PATHS } from '../../../protocol/messages/notifications.ts';
import { requireOperator } from '../http/authentication.ts';
import { type Form, readForm } from '../http/body.ts';
import type { App, RequestContext } from '../http/context.ts';
import { sendRedirect } from '../http/response.ts';
import { createView, type View } from './view.ts';

/** A page's module is imported on its first request, which shortens start-up. */
type Route = [
  method: 'GET' | 'POST',
  path: string,
  access: 'anyone' | 'operator',
  loadHandler: () => Promise<(view: View) => Response | Promise<Response>>,
];

const loadReports = () => import('./reports.ts');
const loadManual = () => import('./manual.ts');
const loadAccount = () => import('./account.ts');
const loadStoredPages = () => import('./search/stored-pages.ts');
const loadDirectory = () => import('./subscriptions/directory.ts');
const loadAlerts = () => import('./subscriptions/alerts.ts');
const loadMailLinks = () => import('./subscriptions/mail-links.ts');
const loadAlertList = () => import('./subscriptions/alert-list.ts');
const loadCluster = () => import('./operator/cluster.ts');
const loadSiteActions = () => import('./operator/site-actions.ts');
const loadSite = () => import('./operator/site.ts');
const loadExplain = () => import('./operator/explain.ts');
const loadDeadLinks = () => import('./operator/dead-links.ts');
const loadKeys = () => import('./operator/keys.ts');

const ROUTES: Route[] = [
  ['GET', '/backlinks', 'anyone', async () => (await loadReports()).showBacklinksPage],
  ['GET', '/new', 'anyone', async () => (await loadReports()).showNewsPage],
  ['GET', '/manual/', 'anyone', async () => (await loadManual()).showManualPage],
  ['GET', '/manual/:name', 'anyone', async () => (await loadManual()).showManualPage],
  ['GET', '/signin', 'anyone', async () => (await loadAccount()).signIn],
  ['POST', '/signin', 'anyone', async () => (await loadAccount()).signIn],
  ['POST', '/signout', 'anyone', async () => (await loadAccount()).signOut],
  ['POST', '/preferences', 'anyone', async () => (await loadAccount()).setPreference],
  ['GET', '/copy', 'anyone', async () => (await loadStoredPages()).showCachedPage],
  ['GET', '/similar', 'anyone', async () => (await loadStoredPages()).showSimilarPages],
  ['GET', '/directory', 'anyone', async () => (await loadDirectory()).showDirectoryPage],
  ['POST', '/directory', 'operator', async () => (await loadDirectory()).addSubject],
  ['POST', '/directory/refresh', 'operator', async () => (await loadDirectory()).refreshSubject],
  ['POST', '/directory/remove', 'operator', async () => (await loadDirectory()).removeSubject],
  ['GET', '/alerts', 'anyone', async () => (await loadAlerts()).showAlertsPage],
  ['POST', '/alerts', 'anyone', async () => (await loadAlerts()).subscribe],
  // The token in an emailed link authorises the request. A GET has no side effect, since mail scanners follow links.
  ['GET', `${LINK_PATHS.confirm}:token`, 'anyone', async () => (await loadMailLinks()).showConfirmPage],
  ['POST', `${LINK_PATHS.confirm}:token`, 'anyone', async () => (await loadMailLinks()).confirmSubscription],
  ['GET', `${LINK_PATHS.unsubscribe}:token`, 'anyone', async () => (await loadMailLinks()).showUnsubscribePage],
  ['POST', `${LINK_PATHS.unsubscribe}:token`, 'anyone', async () => (await loadMailLinks()).unsubscribe],
  ['GET', `${LINK_PATHS.feed}:token`, 'anyone', async () => (await loadMailLinks()).sendNoticeFeed],
  ['POST', '/alerts/check', 'operator', async () => (await loadAlertList()).checkAlert],
  ['POST', '/alerts/remove', 'operator', async () => (await loadAlertList()).removeAlert],
  ['GET', '/cluster', 'operator', async () => (await loadCluster()).showClusterPage],
  ['POST', '/cluster', 'operator', async () => (await loadSiteActions()).addSite],
  ['POST', '/cluster/pause', 'operator', async () => (await loadSiteActions()).pauseSite],
  ['POST', '/cluster/resume', 'operator', async () => (await loadSiteActions()).resumeSite],
  ['POST', '/cluster/recrawl', 'operator', async () => (await loadSiteActions()).recrawlSite],
  ['POST', '/cluster/move', 'operator', async () => (await loadSiteActions()).moveSite],
  ['GET', '/cluster/remove', 'operator', async () => (await loadSiteActions()).showRemovalPage],
  ['POST', '/cluster/remove', 'operator', async () => (await loadSiteActions()).removeSite],
  ['GET', '/cluster/site', 'operator', async () => (await loadSite()).showSitePage],
  ['GET', '/cluster/explain', 'operator', async () => (await loadExplain()).showExplainPage],
  ['GET', '/deadlinks', 'operator', async () => (await loadDeadLinks()).showDeadLinksPage],
  ['POST', '/deadlinks', 'operator', async () => (await loadDeadLinks()).checkLinks],
  ['GET', '/cluster/keys', 'operator', async () => (await loadKeys()).showKeysPage],
  ['POST', '/cluster/keys', 'operator', async () => (await loadKeys()).createKey],
  ['GET', '/cluster/keys/revoke', 'operator', async () => (await loadKeys()).showRevocationPage],
  ['POST', '/cluster/keys/revoke', 'operator', async () => (await loadKeys()).revokeKey],
  ['GET', '/cluster/keys/rotate', 'operator', async () => (await loadKeys()).showRotationPage],
  ['POST', '/cluster/keys/rotate', 'operator', async () => (await loadKeys()).rotateToken],
];

/** The results for the form's query, or the home page if it has none. */
export async function showSearchOrHomePage(context: RequestContext, form: Form): Promise<Response> {
  const view = createView(context, form);
  return form.q
    ? (await import('./search/search.ts')).showSearchPage(view)
    : (await import('./search/home.ts')).showHomePage(view);
}

export function registerPageRoutes(app: App): void {
  app.get('/manual', (context) => sendRedirect(context, '/manual/'));
  for (const [method, path, access, loadHandler] of ROUTES) {
    app.on(method, path, async (context) => {
      if (access === 'operator') requireOperator(context);
      return (await loadHandler())(createView(context, await readForm(context)));
    });
  }
}
