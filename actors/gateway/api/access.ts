import { overview } from '../../../protocol/messages/cluster.ts';
import type { Endpoint } from '../../../protocol/transport/endpoint.ts';

/**
 * Whether anonymous HTTP callers may use `endpoint`. `overview` is public only over NATS, whose query user has a
 * password.
 */
export function isPublicOverHttp(endpoint: Endpoint): boolean {
  return endpoint.access === 'public' && endpoint !== overview;
}
