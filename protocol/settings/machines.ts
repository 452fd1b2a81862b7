import { z } from 'zod';
import { ACTOR_KINDS } from '../messages/status.ts';
import { flag, listenAddress, simpleName } from './values.ts';

export const machineSettings = z.strictObject({
  name: simpleName.describe("The machine's name for `kachi up --machine`, which defaults to the host name."),
  address: z
    .string()
    .regex(/^[\w.:-]+$/, 'must be a host name or an IP address')
    .refine((address) => address.split(':').length !== 2, 'must have no port; set nats.port instead')
    .optional()
    .describe('Where the others reach it, and where its nats-server listens.'),
  nats: flag.default(false).describe('It runs a nats-server. Mark one machine, or three to survive the loss of any.'),
  run: z
    .array(z.enum(ACTOR_KINDS))
    .default([...ACTOR_KINDS])
    .describe('The kinds of actor that it runs.'),
  listen: listenAddress.optional().describe("Its gateway's address, which overrides `http.listen`."),
});
export type MachineSettings = z.output<typeof machineSettings>;

interface ClusterShape {
  machines: MachineSettings[];
  index: { replicas: number };
  nats: { servers: string[]; secret?: string; tls?: { cert?: string; key?: string } };
}

/** The rules that span several settings. */
export function checkMachines({ machines, index, nats }: ClusterShape, context: z.RefinementCtx): void {
  if (machines.length === 0) return;
  const addIssue = (message: string, ...path: PropertyKey[]): void =>
    context.addIssue({ code: 'custom', message, path });
  for (const [machineIndex, { name, address, nats: runsNats }] of machines.entries()) {
    if (machines.findIndex((other) => other.name === name) < machineIndex)
      addIssue('is the name of an earlier machine', 'machines', machineIndex, 'name');
    if (runsNats && !address) addIssue('runs a nats-server, so it needs an address', 'machines', machineIndex);
    if (runsNats && nats.servers.length > 0)
      addIssue('cannot be set together with nats.servers', 'machines', machineIndex, 'nats');
  }
  for (const kind of ['domain', 'shard', 'broker'] as const) {
    if (!machines.some(({ run }) => run.includes(kind))) addIssue(`needs a machine that runs "${kind}"`, 'machines');
  }
  if (index.replicas > machines.filter(({ run }) => run.includes('shard')).length) {
    addIssue(
      'is more than the machines that run shards, and two copies on one machine fail together',
      'index',
      'replicas',
    );
  }
  if (nats.servers.length > 0) return;
  const servers = machines.filter((machine) => machine.nats).length;
  if (servers === 0 || servers === 2)
    addIssue('needs "nats: true" on one machine or on three, unless nats.servers is set', 'machines');
  if (!nats.secret) {
    addIssue(
      'is missing, and Kachi does not listen beyond loopback without credentials. Make one with `openssl rand -hex 24`',
      'nats',
      'secret',
    );
  }
  if (nats.tls && !(nats.tls.cert && nats.tls.key))
    addIssue('needs cert and key for the servers that Kachi runs', 'nats', 'tls');
}
