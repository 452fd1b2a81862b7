import { KachiError } from '../../../protocol/errors.ts';
import { API } from '../../../protocol/messages/api.ts';
import { query } from '../../../protocol/messages/query.ts';
import type { Endpoint } from '../../../protocol/transport/endpoint.ts';
import { formatValue, validate } from '../../../protocol/validation.ts';
import { authenticateCredential, getIdentity, requireOperator } from '../http/authentication.ts';
import { readJsonBody, requirePost } from '../http/body.ts';
import { type App, getPublicOrigin, type RequestContext } from '../http/context.ts';
import { consumeQueryQuota, consumeRowQuota } from '../http/quota.ts';
import { sendJson } from '../http/response.ts';
import { isPublicOverHttp } from './access.ts';

type MethodName = keyof typeof API;

/** `POST /api/NAME` for each of the client's methods. */
export function registerJsonApiRoutes(app: App): void {
  app.post('/api/query', async (context) => {
    const { query: text, ...options } = validate(query.request, await readRequest(context, query));
    consumeQueryQuota(context, options);
    return sendJson(context, await getIdentity(context).client.search(text, options));
  });
  app.get('/api/status', (context) => {
    requireOperator(context);
    return sendJson(context, { actors: context.env.gateway.monitor.listStatuses() });
  });
  app.on('GET', ['/openapi.json', '/api/openapi.json'], async (context) => {
    const { createOpenApiDocument } = await import('./openapi.ts');
    return sendJson(context, createOpenApiDocument(getPublicOrigin(context)));
  });
  app.all('/api/:name', (context) => callMethod(context, context.req.param('name')));
}

async function callMethod(context: RequestContext, name: string): Promise<Response> {
  if (!Object.hasOwn(API, name)) {
    throw new KachiError('not_found', `There is no method ${formatValue(name)}. /openapi.json lists them.`);
  }
  requirePost(context);
  const endpoint: Endpoint = API[name as MethodName];
  if (!isPublicOverHttp(endpoint)) requireOperator(context);
  // The actor validates the request as it was sent: a schema's output need not be valid input.
  const request = await readRequest(context, endpoint);
  consumeRowQuota(context, Number((request as { limit?: unknown } | null)?.limit));
  return sendJson(context, await getIdentity(context).client[name as MethodName](request as never));
}

/** A `key` in the body of a public request overrides the identity from the headers. */
async function readRequest(context: RequestContext, endpoint: Endpoint): Promise<unknown> {
  const request = await readJsonBody(context, endpoint.maxRequestBytes);
  const key = (request as { key?: unknown } | null)?.key;
  if (endpoint.access === 'public' && typeof key === 'string') await authenticateCredential(context, key);
  return request;
}
