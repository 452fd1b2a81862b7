import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createAdaptorServer, type HttpBindings } from '@hono/node-server';
import { getErrorMessage, KachiError } from '../../protocol/errors.ts';
import type { ListenAddress } from '../../protocol/settings/values.ts';
import { retryTransient } from '../../protocol/transport/retry.ts';
import { runPeriodically } from '../common/async/concurrency.ts';
import type { ActorSpec, Runtime } from '../runtime/runtime.ts';
import { createApp } from './app.ts';
import { EngineNameCache, PageCountCache } from './caches.ts';
import { ClusterMonitor, SAMPLE_INTERVAL_MS } from './cluster-monitor.ts';
import { Authenticator } from './http/authenticator.ts';
import { MAX_FORM_BYTES } from './http/body.ts';
import { type GatewayContext, RequestMetrics } from './http/context.ts';
import { RateLimiter } from './http/rate-limiter.ts';

const DEFAULT_ADDRESS = { host: '127.0.0.1', port: 7700 };
/** Timeout for loading the operator's credentials. It exceeds the duration of a JetStream leader election. */
const TOKEN_TIMEOUT_MS = 30_000;
const SERVER_OPTIONS = {
  maxHeaderSize: MAX_FORM_BYTES,
  headersTimeout: 20_000,
  requestTimeout: 120_000,
  // Exceeds a reverse proxy's idle timeout, so that the proxy never reuses a connection that the server is closing.
  keepAliveTimeout: 65_000,
};

/** Starts the HTTP server. The gateway is an ordinary NATS client, and has no persistent state. */
export async function start(runtime: Runtime, { id }: ActorSpec<'gateway'>): Promise<void> {
  const configuredAddress = runtime.settings.http.listen;
  const { host } = configuredAddress ?? DEFAULT_ADDRESS;
  const gateway = await createGatewayContext(runtime);
  const app = createApp(gateway);
  const server = createAdaptorServer({
    fetch: (request, bindings) => app.fetch(request, { ...(bindings as HttpBindings), gateway }),
    serverOptions: SERVER_OPTIONS,
  }) as Server;

  // If `http.listen` is unset and the default port is in use, bind an ephemeral port.
  await (configuredAddress
    ? startListening(server, configuredAddress)
    : startListening(server, DEFAULT_ADDRESS).catch(() => startListening(server, { host, port: 0 })));
  runtime.onStop(() => server.close().closeAllConnections());
  const { address, port } = server.address() as AddressInfo;
  const reachableHost = address === '0.0.0.0' || address === '::' ? '127.0.0.1' : address;
  const url = `http://${reachableHost.includes(':') ? `[${reachableHost}]` : reachableHost}:${port}`;
  runtime.announce('gateway', id, () => ({ state: 'ready', url, requests: gateway.requestMetrics.requestCount }));
}

async function createGatewayContext(runtime: Runtime): Promise<GatewayContext> {
  const { settings, log, access } = runtime;
  await retryTransient(TOKEN_TIMEOUT_MS, () => access.loadOperatorCredentials());
  const authenticator = new Authenticator(runtime);
  const monitor = new ClusterMonitor(runtime.membership);
  runPeriodically(SAMPLE_INTERVAL_MS, runtime.signal, () => monitor.takeSample()).catch(runtime.fail);
  return {
    settings,
    log,
    monitor,
    access,
    authenticator,
    rateLimiter: new RateLimiter(settings.http.limits),
    engines: new EngineNameCache(authenticator.anonymous.client),
    pageCounts: new PageCountCache(),
    requestMetrics: new RequestMetrics(),
  };
}

function startListening(server: Server, { host, port }: ListenAddress): Promise<void> {
  return new Promise((resolve, reject) => {
    const rejectWithError = (error: Error): void =>
      reject(
        new KachiError(
          'bad_setting',
          `Cannot listen on ${host}:${port}: ${getErrorMessage(error)}. Change http.listen.`,
        ),
      );
    server.once('error', rejectWithError).listen(port, host, () => {
      server.off('error', rejectWithError);
      resolve();
    });
  });
}
