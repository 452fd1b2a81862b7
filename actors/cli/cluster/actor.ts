import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { z } from 'zod';
import { ACTOR_KINDS } from '../../../protocol/messages/status.ts';
import { simpleName, wholeNumber } from '../../../protocol/settings/values.ts';
import { Bus, type BusOptions } from '../../../protocol/transport/bus.ts';
import { encodeSubjectToken } from '../../../protocol/transport/subjects.ts';
import { requireCompatibleCluster } from '../../runtime/cluster-version.ts';
import type { ActorSpec } from '../../runtime/runtime.ts';
import { ClusterState } from '../../runtime/state/cluster-state.ts';
import { CURRENT_LAYOUT_KEY, ensureLayout } from '../../runtime/state/layouts.ts';
import { resolveRunningCluster } from '../connection.ts';
import { type CommandContext, createCommandContext, type GlobalOptions, readOption } from '../context.ts';
import { requireRocksDb } from '../native-addon.ts';
import { startActors } from '../start-actors.ts';
import { printStderr, waitForStopSignal } from '../terminal.ts';
import { WaitReporter } from '../wait-reporter.ts';

const actorKind = z.enum(ACTOR_KINDS);

export async function runActor(kindArgument: string, name: string | undefined, options: GlobalOptions): Promise<void> {
  const kind = readOption('The kind of actor', actorKind, kindArgument);
  const context = await createCommandContext(options);
  if (kind === 'domain' || kind === 'shard') await requireRocksDb();
  const connection = resolveRunningCluster(context);
  await requireCompatibleCluster(connection);
  const actor = await createActorSpec(kind, name, context, connection);
  const { machine, settings, directory } = context;
  const spec = { name: kind, machine, dataDirectory: directory.path, settings, connection, actors: [actor] };
  const runtime = await startActors(spec, new WaitReporter().onRetry);
  const stopped = waitForStopSignal();
  printStderr(`${runtime.actors[0]} has joined the cluster. Ctrl-C stops it.`);
  await stopped;
  await runtime.stop();
}

/**
 * An actor started by `kachi actor` stores its data under `actors/`, apart from the actors that `kachi up` supervises.
 */
async function createActorSpec(
  kind: z.output<typeof actorKind>,
  name: string | undefined,
  context: CommandContext,
  connection: BusOptions,
): Promise<ActorSpec> {
  const getActorDirectory = (label: string): string => join(context.directory.path, 'actors', label);
  const uniqueId = `${context.machine}-${randomBytes(3).toString('hex')}`;
  if (kind === 'domain') {
    const directory = getActorDirectory(name === undefined ? 'domain' : `domain-${encodeSubjectToken(name)}`);
    return { kind, directory, dedicated: name !== undefined, domain: name, crawlsSince: 0 };
  }
  if (kind !== 'shard') {
    const id = readOption('The name', simpleName, name ?? uniqueId);
    return kind === 'alerts' ? { kind, id, isScheduled: true } : { kind, id };
  }

  const bus = await Bus.connect({ ...connection, privateInbox: true });
  const state = await ClusterState.open(bus, context.settings);
  const layout = (await state.layouts.get(CURRENT_LAYOUT_KEY)) ?? (await ensureLayout(state, context.settings));
  const { shards } = layout;
  await bus.close();
  const shard = readOption("The shard's number", wholeNumber(0, shards - 1), name ?? '');
  return {
    kind,
    id: `${uniqueId}-${layout.id}-${shard}`,
    directory: getActorDirectory(`shard-${layout.id}-${shards}-${shard}`),
    layout,
    shard,
    isExtra: true,
  };
}
