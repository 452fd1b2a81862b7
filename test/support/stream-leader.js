import { setTimeout as sleep } from 'node:timers/promises';

const POLL_INTERVAL_MS = 300;
const ELECTION_TIMEOUT_MS = 90_000;

/** Makes leaders of the state stream step down until the server `name` leads it, so that reads use that replica. */
export async function electStateLeader(nats, name) {
  const requestStreamApi = (verb) =>
    nats.request(`$JS.API.STREAM.${verb}.KV_kachi-state`).then(
      (reply) => reply.json(),
      () => ({}),
    );
  for (const deadline = Date.now() + ELECTION_TIMEOUT_MS; Date.now() < deadline; await sleep(POLL_INTERVAL_MS)) {
    const leader = (await requestStreamApi('INFO')).cluster?.leader;
    if (leader === name) return;
    if (leader) await requestStreamApi('LEADER.STEPDOWN');
  }
  throw new Error(`${name} did not become the leader`);
}
