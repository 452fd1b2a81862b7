import { pino } from 'pino';
import { beforeAll, expect, test } from 'vitest';
import { z } from 'zod';
import { Mailbox } from '../../../actors/runtime/mailbox.ts';
import { Bus } from '../../../protocol/transport/bus.ts';
import { defineEndpoint } from '../../../protocol/transport/endpoint.ts';
import { MIB } from '../../../protocol/units.ts';
import { startNats } from '../../support/servers/nats.ts';
import { registerCleanup } from '../../support/temporary.ts';

const message = z.object({ text: z.string() });
const declareEndpoint = (subject) =>
  defineEndpoint({ subject, request: message, reply: message, maxRequestBytes: 6 * MIB });
const serve = (declared, options, handler) => new Mailbox(bus, pino({ level: 'silent' }), declared, options, handler);
let bus;

beforeAll(async () => {
  bus = await Bus.connect({ nats: await startNats() });
  registerCleanup(() => bus.close());
});

test("requests and replies over the server's limit are sent in chunks, to one member of a queue group", async () => {
  const echo = declareEndpoint('echo');
  for (let member = 0; member < 3; member++) serve(echo, {}, ({ text }) => ({ text: text + text }));
  const text = '까치 magpie '.repeat(300_000);
  expect((await bus.request(echo, { text })).text === text + text).toBe(true);
  await expect(bus.request(echo, { text: text + text })).rejects.toMatchObject({ code: 'too_large' });
});

test('a full mailbox rejects at once, and still answers its queued requests', async () => {
  const slow = declareEndpoint('slow');
  const { promise: held, resolve: release } = Promise.withResolvers();
  serve(slow, { concurrency: 1, capacity: 2 }, (request) => held.then(() => request));
  const accepted = ['a', 'b'].map((text) => bus.request(slow, { text }));
  await expect(bus.request(slow, { text: 'c' })).rejects.toMatchObject({ code: 'overloaded' });
  release();
  expect(await Promise.all(accepted)).toEqual([{ text: 'a' }, { text: 'b' }]);
});

test('no responder, a timeout and a failed handler have different error codes', async () => {
  const [absent, unresponsive, broken] = ['absent', 'mute', 'broken'].map(declareEndpoint);
  serve(unresponsive, {}, () => new Promise(() => {}));
  serve(broken, {}, () => Promise.reject(new Error('write failed')));
  await expect(bus.request(absent, { text: '' })).rejects.toMatchObject({ code: 'unavailable' });
  await expect(bus.request(unresponsive, { text: '' }, { timeoutMs: 50 })).rejects.toMatchObject({ code: 'timeout' });
  await expect(bus.request(broken, { text: '' })).rejects.toMatchObject({ code: 'failed', message: 'write failed' });
});

test('a public request that went to a frozen member is resent, but not while a live member handles it', async () => {
  const shared = { ...declareEndpoint('shared'), access: 'public' };
  let handled = 0;
  const frozen = bus.nats.subscribe('kachi.shared', { queue: 'actors', max: 1 });
  const reply = bus.request(shared, { text: 'done' });
  for await (const _swallowed of frozen) {
    serve(shared, {}, (request) => new Promise((resolve) => setTimeout(resolve, 1500 + handled++, request)));
  }
  expect([await reply, handled]).toEqual([{ text: 'done' }, 1]);
});

test('a long request times out when its heartbeats stop, and not before', async () => {
  const [long, crashing] = ['long', 'doomed'].map(declareEndpoint);
  serve(long, {}, (request) => new Promise((resolve) => setTimeout(resolve, 3500, request)));
  const other = await Bus.connect({ nats: bus.nats.getServer() });
  new Mailbox(other, pino({ level: 'silent' }), crashing, {}, () => other.close().then(() => ({})));
  await other.nats.flush();
  const sendRequest = (declared) =>
    bus.request(declared, { text: 'done' }, { timeoutMs: 600_000 }).catch(({ code }) => code);
  expect(await Promise.all([sendRequest(long), sendRequest(crashing)])).toEqual([{ text: 'done' }, 'timeout']);
});
