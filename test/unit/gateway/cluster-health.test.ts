import { expect, test } from 'vitest';
import { summarizeHealth } from '../../../actors/gateway/cluster-health.ts';
import { en } from '../../../actors/gateway/i18n/messages.ts';

test.each([
  ['All is well', { exits: [{ at: Date.now() - 11 * 60_000 }] }],
  ['1 crash in the last 10 minutes', { exits: [{ at: Date.now() }] }],
  ['1 crash in the last 10 minutes', { actors: [{ health: 'up', restarts: 1, startedAt: Date.now() }] }],
  ['The cluster needs attention', { problem: 'JetStream has no leader.' }],
  ['1 actor needs attention', { actors: [{ health: 'slow' }] }],
])('the health summary is %j (case %#)', (expected, overview) =>
  expect(summarizeHealth({ actors: [], exits: [], ...overview }, en).text).toBe(expected),
);
