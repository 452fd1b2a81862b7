import { createMcpHandler } from '@modelcontextprotocol/server';
import { getIdentity } from '../http/authentication.ts';
import { MAX_FORM_BYTES, readJsonBody } from '../http/body.ts';
import type { RequestContext } from '../http/context.ts';
import { consumeQuota } from '../http/quota.ts';
import { sendResponse } from '../http/response.ts';
import { createMcpServer } from './mcp.ts';

/** Stateless Streamable HTTP: each request gets a new `McpServer`, so any gateway can handle it. */
export async function handleMcpRequest(context: RequestContext): Promise<Response> {
  const parsedBody = await readJsonBody(context, MAX_FORM_BYTES);
  if (Array.isArray(parsedBody)) consumeQuota(context, 'requests', parsedBody.length);
  // The tools never change, so a subscription would only hold a connection open.
  const handler = createMcpHandler(() => createMcpServer((callback) => callback(getIdentity(context).client)), {
    maxSubscriptions: 0,
  });
  try {
    const response = await handler.fetch(context.req.raw, { parsedBody });
    const type = response.headers.get('content-type') ?? 'application/json';
    return sendResponse(context, type, await response.text(), { status: response.status });
  } finally {
    await handler.close();
  }
}
