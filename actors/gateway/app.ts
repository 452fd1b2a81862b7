import { Hono } from 'hono';
import { routePath } from 'hono/route';
import { getPath } from 'hono/utils/url';
import { formatMessage } from '../../protocol/catalog/index.ts';
import { KachiError } from '../../protocol/errors.ts';
import { registerJsonApiRoutes } from './api/json.ts';
import { registerOpenSearchRoutes } from './api/opensearch.ts';
import { handleSearxngSearch, sendConfig } from './api/searxng.ts';
import { registerAssetRoutes } from './http/assets.ts';
import { authenticateRequest, createKeyInUrlError, requireOperator } from './http/authentication.ts';
import { readForm, requirePost } from './http/body.ts';
import type { App, GatewayContext, RequestContext } from './http/context.ts';
import { isLocalRequest } from './http/context.ts';
import { getErrorResponseOptions } from './http/errors.ts';
import { OriginGuard } from './http/origin-guard.ts';
import { consumeQuota } from './http/quota.ts';
import { sendJson, sendResponse, TEXT_TYPE } from './http/response.ts';
import { registerPageRoutes, showSearchOrHomePage } from './pages/routes.ts';

const API_PATHS = /^\/(api\/|mcp$|metrics$|autocompleter$|config$|openapi\.json$)/;
/** Paths that ignore the session cookie, so that they work after the session has expired. */
const SESSIONLESS_PATHS = /^\/(assets\/|signin$|signout$)/;
const ROBOTS_TXT = 'User-agent: *\nAllow: /manual/\nDisallow: /\n';

export function createApp({ settings }: Pick<GatewayContext, 'settings'>): App {
  // A client whose base URL ends in a slash requests `//search`.
  const app: App = new Hono({ getPath: (request) => getPath(request).replace(/^\/\//, '/') });
  const guard = new OriginGuard(settings.http);

  // Health probes are registered before the origin guard and the rate limiter: they expose no data, and must not be
  // rejected.
  app.get('/healthz', (context) => sendResponse(context, TEXT_TYPE, 'OK\n'));
  app.get('/readyz', (context) =>
    context.env.gateway.monitor.isReady()
      ? sendResponse(context, TEXT_TYPE, 'OK\n')
      : sendResponse(context, TEXT_TYPE, 'A broker or a shard is missing.\n', { status: 503 }),
  );
  app.use(async (context, next) => {
    const { requestMetrics } = context.env.gateway;
    requestMetrics.requestCount++;
    const startedAt = performance.now();
    await next();
    requestMetrics.observer?.(routePath(context), context.res.status, (performance.now() - startedAt) / 1000);
  });
  app.use(async (context, next) => {
    guard.checkRequest(context);
    await authenticateRequest(context, SESSIONLESS_PATHS.test(context.req.path) ? 'ignore' : 'check');
    consumeQuota(context, 'requests');
    return next();
  });

  app.on(['GET', 'POST'], ['/', '/search'], handleSearch);
  app.get('/config', sendConfig);
  app.get('/robots.txt', (context) => sendResponse(context, TEXT_TYPE, ROBOTS_TXT));
  app.get('/metrics', async (context) => {
    if (!isLocalRequest(context)) requireOperator(context);
    return (await import('./api/metrics.ts')).sendMetrics(context);
  });
  app.all('/mcp', async (context) => {
    requirePost(context);
    return (await import('./api/mcp-http.ts')).handleMcpRequest(context);
  });
  registerJsonApiRoutes(app);
  registerOpenSearchRoutes(app);
  registerAssetRoutes(app);
  registerPageRoutes(app);
  app.notFound((context) => handleError(new KachiError('not_found', formatMessage('request.unknownPage')), context));
  app.onError(handleError);
  return app;
}

/** Dispatches on `format` and ignores the Accept header: Open WebUI requests JSON while accepting only HTML. */
async function handleSearch(context: RequestContext): Promise<Response> {
  const form = await readForm(context);
  if (form.key) throw createKeyInUrlError();
  if (form.format && form.format !== 'html') return handleSearxngSearch(context, form);
  return showSearchOrHomePage(context, form);
}

async function handleError(cause: Error, context: RequestContext): Promise<Response> {
  const isExpected = cause instanceof KachiError;
  if (!isExpected) context.env.gateway.log.error({ err: cause }, 'HTTP request failed');
  // An unexpected error's message may contain local file paths.
  const error = isExpected ? cause : new KachiError('failed', formatMessage('request.gatewayFailed'));
  if (API_PATHS.test(context.req.path)) return sendJson(context, { error }, getErrorResponseOptions(error));
  if ((context.req.query('format') ?? 'html') !== 'html')
    return sendJson(context, { error: error.message }, getErrorResponseOptions(error));
  return (await import('./pages/error.ts')).sendErrorPage(context, error);
}
