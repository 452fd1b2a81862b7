import { existsSync, readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { dirname, resolve } from 'node:path';
import type { z } from 'zod';
import { getErrorMessage, KachiError } from '../../protocol/errors.ts';
import { type Settings, settingsSchema } from '../../protocol/settings/schema.ts';
import { simpleName } from '../../protocol/settings/values.ts';
import type { BusOptions } from '../../protocol/transport/bus.ts';
import { listValidationIssues } from '../../protocol/validation.ts';
import { getConfiguredConnection } from '../runtime/topology.ts';
import { DataDirectory } from '../supervisor/data-directory.ts';

export interface GlobalOptions {
  config?: string;
  data?: string;
  server?: string;
  key?: string;
  json?: boolean;
  machine?: string;
}

/** The settings, data directory and connection of a command, resolved from its options and cluster.yaml. */
export interface CommandContext {
  settings: Settings;
  /** Path of the settings file, if there is one. */
  configFile: string | undefined;
  directory: DataDirectory;
  machine: string;
  /** Options for an existing NATS deployment, if `--server` or the settings specify one. */
  connection: BusOptions | undefined;
  /** The NATS user comes from the command line or the settings, so it may not be the operator. */
  hasExplicitCredentials: boolean;
  /** An API key, whose rights replace the operator's for reading. */
  key: string | undefined;
}

const DEFAULT_CONFIG_FILE = 'cluster.yaml';
const DEFAULT_DATA_DIRECTORY = 'kachi-data';

export async function createCommandContext(options: GlobalOptions): Promise<CommandContext> {
  const configFile = options.config ?? (existsSync(DEFAULT_CONFIG_FILE) ? DEFAULT_CONFIG_FILE : undefined);
  const settings = configFile === undefined ? settingsSchema.parse({}) : await loadSettings(configFile);
  if (configFile) resolveSettingsPaths(settings, configFile);
  const dataPath =
    options.data ??
    (configFile && settings.data ? resolve(dirname(configFile), settings.data) : DEFAULT_DATA_DIRECTORY);
  const machine =
    options.machine ??
    (hostname()
      .split('.')[0]
      .replace(/[^\w-]/g, '-')
      .slice(0, 48) ||
      'local');
  settings.http.listen = settings.machines.find(({ name }) => name === machine)?.listen ?? settings.http.listen;
  return {
    settings,
    configFile,
    directory: new DataDirectory(dataPath),
    machine: readOption('--machine', simpleName, machine),
    connection: createConnectionOptions(options.server, settings, machine),
    hasExplicitCredentials: options.server !== undefined || settings.nats.servers.length > 0,
    key: options.key,
  };
}

/** Throws `bad_setting` if the settings list machines and `context.machine` is not one of them. */
export function requireNamedMachine({ settings: { machines }, machine }: CommandContext): void {
  const names = machines.map(({ name }) => name);
  if (names.length === 0 || names.includes(machine)) return;
  throw new KachiError(
    'bad_setting',
    `The settings have no machine "${machine}". Give --machine with one of: ${names.join(', ')}.`,
  );
}

/**
 * Parses `value` with the schema of the corresponding setting or request field. `name` identifies the option in errors.
 */
export function readOption<Schema extends z.ZodType>(name: string, schema: Schema, value: unknown): z.output<Schema> {
  const [problem] = listValidationIssues(schema, value);
  if (problem) throw new KachiError('bad_setting', problem.message.replace('The whole', name));
  return schema.parse(value);
}

/** Flattens the values of a repeatable option, each of which may be a list separated by commas or spaces. */
export function splitNames(values: string[] | undefined): string[] | undefined {
  return values?.flatMap((names) => names.split(/[\s,]+/).filter(Boolean));
}

async function loadSettings(configFile: string): Promise<Settings> {
  const [{ decodeBuffer }, { parseSettings }] = await Promise.all([
    import('encoding-sniffer'),
    import('../../protocol/settings/yaml.ts'),
  ]);
  let bytes: Buffer;
  try {
    bytes = readFileSync(configFile);
  } catch (error) {
    throw new KachiError('bad_setting', `Cannot read the settings: ${getErrorMessage(error)}`);
  }
  return parseSettings(decodeBuffer(bytes, { defaultEncoding: 'utf-8' }), configFile, process.env);
}

/** Resolves the relative paths in the settings against the directory of `configFile`. */
function resolveSettingsPaths({ nats, crawl, domains }: Settings, configFile: string): void {
  const resolvePath = (path: string | undefined): string | undefined => path && resolve(dirname(configFile), path);
  for (const site of [crawl, ...domains])
    if (site.ca && !site.ca.includes('-----BEGIN')) site.ca = resolvePath(site.ca);
  nats.credentials = resolvePath(nats.credentials);
  if (nats.tls)
    nats.tls = { ca: resolvePath(nats.tls.ca), cert: resolvePath(nats.tls.cert), key: resolvePath(nats.tls.key) };
}

function createConnectionOptions(
  server: string | undefined,
  settings: Settings,
  machine: string,
): BusOptions | undefined {
  const configured = getConfiguredConnection(settings, machine, 'operator');
  if (server === undefined) return configured && { ...configured, privateInbox: true };
  const url = URL.parse(server.includes('://') ? server : `nats://${server}`);
  if (!url?.hostname) throw new KachiError('bad_setting', '--server must be a NATS URL such as nats://127.0.0.1:4222.');
  const { prefix, tls, user, password, token, credentials } = { ...settings.nats, ...configured };
  const [name, secret] = [url.username, url.password].map(decodeURIComponent);
  // As in the NATS CLI, a user name without a password is a token.
  const urlCredentials = secret ? { user: name, password: secret } : { token: name };
  return {
    nats: `${url.protocol}//${url.host}`,
    prefix,
    tls,
    ...(name ? urlCredentials : { user, password, token, credentials, privateInbox: true }),
  };
}
