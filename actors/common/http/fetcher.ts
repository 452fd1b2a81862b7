import { promisify } from 'node:util';
import { brotliDecompress, inflateRaw, unzip, type ZlibOptions } from 'node:zlib';
import type { Dispatcher } from 'undici';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { MIB } from '../../../protocol/units.ts';
import { VERSION } from '../package.ts';
import { escapeBytes, getOrigin, normaliseUrl } from '../url/urls.ts';
import type { AddressPolicy } from './address-guard.ts';
import type { AgentPool, RouteOptions } from './agent-pool.ts';

export type { AddressPolicy, RouteOptions };

export const ROBOT_NAME = 'Kachi';
export const MAX_BODY_BYTES = 32 * MIB;
const DEFAULT_TIMEOUT_MS = 60_000;
/** Some servers answer 404 or 406 for a page unless the request asks for HTML. */
const DEFAULT_HEADERS = { accept: 'text/html,*/*;q=0.8', 'accept-encoding': 'gzip, br' };
/** A body that `shouldReadBody` declines is drained up to this size, which is cheaper than a new connection. */
const MAX_DRAINED_BYTES = 256 * 1024;

export interface WebRequest {
  /** A URL that `normaliseUrl` returned. */
  url: string;
  addressPolicy: AddressPolicy;
  method?: 'GET' | 'HEAD' | 'POST';
  /** Lower-case names. */
  headers?: Record<string, string>;
  body?: string;
  /** Default: the options that the `Fetcher` was constructed with. */
  route?: RouteOptions;
  /** Decides from the status and headers whether to read the body. Default: only for a 2xx. */
  shouldReadBody?(response: WebResponse): boolean;
  maxBytes?: number;
  timeoutMs?: number;
}

export interface WebResponse {
  status: number;
  /** Lower-case names. A repeated header's values are joined by newlines. */
  headers: Record<string, string | undefined>;
  /** Decompressed. Empty if `shouldReadBody` returned false. */
  body: Buffer;
  /** The body exceeded `maxBytes`. `body` is its prefix, or is empty if it was compressed. */
  isTruncated: boolean;
}

/** `canSend` returned false, so the request was not sent. It is not a failure of the server. */
export class NotSentError extends Error {
  override readonly name = 'NotSentError';
}

/** Sends HTTP requests over keep-alive connections, subject to the address guard. It does not follow redirects. */
export class Fetcher {
  readonly #route: RouteOptions;
  readonly #canSend: () => boolean;
  /** Loaded for the first request, since many processes never send one. */
  #agents: Promise<AgentPool> | undefined;

  /** `canSend` is called after connecting, which can take seconds, and immediately before the request is written. */
  constructor(route: RouteOptions = {}, canSend: () => boolean = () => true) {
    this.#route = route;
    this.#canSend = canSend;
  }

  async fetch(request: WebRequest): Promise<WebResponse> {
    const { url, addressPolicy, method = 'GET', body, route = this.#route } = request;
    const origin = getOrigin(url);
    const headers = { 'user-agent': formatUserAgent(route.contact), ...DEFAULT_HEADERS, ...request.headers };
    this.#agents ??= import('./agent-pool.ts').then((module) => new module.AgentPool());
    const agent = await (await this.#agents).getAgent(origin, addressPolicy, route);
    const { promise, resolve, reject } = Promise.withResolvers<WebResponse>();
    const options = { origin, path: url.slice(origin.length), method, headers, body };
    agent.dispatch(options, createResponseHandler(request, this.#canSend, resolve, reject));
    const response = await promise;
    const encoding = response.headers['content-encoding'];
    if (!encoding || response.body.length === 0) return response;
    return { ...response, ...(await decompressBody(response, encoding, request.maxBytes ?? MAX_BODY_BYTES)) };
  }

  /** Fails the requests that are in flight. */
  async close(): Promise<void> {
    await (await this.#agents)?.destroy();
  }
}

function formatUserAgent(contact: string | undefined): string {
  return contact ? `${ROBOT_NAME}/${VERSION} (+${contact})` : `${ROBOT_NAME}/${VERSION}`;
}

function createResponseHandler(
  { shouldReadBody = isSuccess, maxBytes = MAX_BODY_BYTES, timeoutMs = DEFAULT_TIMEOUT_MS }: WebRequest,
  canSend: () => boolean,
  resolve: (response: WebResponse) => void,
  reject: (error: Error) => void,
): Dispatcher.DispatchHandler {
  const response: WebResponse = { status: 0, headers: {}, body: Buffer.alloc(0), isTruncated: false };
  const chunks: Buffer[] = [];
  let receivedBytes = 0;
  let isReadingBody = false;
  let timer: NodeJS.Timeout | undefined;
  const finish = (): void => {
    clearTimeout(timer);
    response.body = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
    resolve(response);
  };

  return {
    onRequestStart(controller) {
      if (!canSend()) return controller.abort(new NotSentError(formatMessage('fetch.cancelled')));
      // undici's timeouts restart with every byte, so they do not bound a slow response.
      clearTimeout(timer);
      timer = setTimeout(
        () => controller.abort(new Error(formatMessage('fetch.timeout', { seconds: timeoutMs / 1000 }))),
        timeoutMs,
      );
    },
    onResponseStart(_controller, status, headers) {
      response.status = status;
      for (const [name, value] of Object.entries(headers)) {
        response.headers[name] = Array.isArray(value) ? value.join('\n') : value;
      }
      isReadingBody = shouldReadBody(response);
    },
    onResponseData(controller, chunk) {
      const remainingBytes = (isReadingBody ? maxBytes : MAX_DRAINED_BYTES) - receivedBytes;
      receivedBytes += chunk.length;
      if (isReadingBody) chunks.push(chunk.length > remainingBytes ? chunk.subarray(0, remainingBytes) : chunk);
      if (chunk.length <= remainingBytes) return;
      response.isTruncated = isReadingBody;
      finish();
      controller.abort(new Error('The rest of the body is not needed'));
    },
    onResponseEnd: finish,
    onResponseError(_controller, error) {
      clearTimeout(timer);
      reject(error);
    },
  };
}

export function isSuccess({ status }: WebResponse): boolean {
  return status >= 200 && status < 300;
}

export function isGone(status: number | undefined): boolean {
  return status === 404 || status === 410;
}

export function isRedirect({ status }: WebResponse): boolean {
  return [301, 302, 303, 307, 308].includes(status);
}

/** The low four bits of a zlib header. Many servers send `deflate` without that header. */
const ZLIB_METHOD = 8;
const DECOMPRESSORS = new Map<string, (body: Buffer, options: ZlibOptions) => Promise<Buffer>>([
  ['gzip', promisify(unzip)],
  ['x-gzip', promisify(unzip)],
  ['deflate', (body, options) => promisify(body[0] % 16 === ZLIB_METHOD ? unzip : inflateRaw)(body, options)],
  ['br', promisify(brotliDecompress)],
]);

export async function decompressBody(
  response: WebResponse,
  encoding: string,
  maxBytes: number,
): Promise<Partial<WebResponse>> {
  const decompress = DECOMPRESSORS.get(encoding.trim().toLowerCase());
  if (!decompress) return {};
  const tooLarge = { body: Buffer.alloc(0), isTruncated: true };
  if (response.isTruncated) return tooLarge;
  try {
    return { body: await decompress(response.body, { maxOutputLength: maxBytes, chunkSize: 128 * 1024 }) };
  } catch (error) {
    if (error instanceof RangeError) return tooLarge;
    throw error;
  }
}

export const MAX_REDIRECTS = 10;

/** The normalised Location of a response from `url`, or undefined if it is missing or not an http(s) URL. */
export function getRedirectTarget(url: string, { headers }: WebResponse): string | undefined {
  return headers.location ? normaliseUrl(escapeBytes(headers.location.split('\n')[0]), url) : undefined;
}

const CONNECTION_RESET_CODES = ['UND_ERR_SOCKET', 'ECONNRESET', 'EPIPE'];

/**
 * Calls `send` again if the connection was reset, as happens when the server has just closed a keep-alive connection.
 */
export function retryAfterReset(send: () => Promise<WebResponse>): Promise<WebResponse> {
  return send().catch((error: NodeJS.ErrnoException) => {
    if (CONNECTION_RESET_CODES.includes(error.code ?? '')) return send();
    throw error;
  });
}
