import { execFile } from 'node:child_process';
import { hash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { getErrorMessage, KachiError } from '../../../protocol/errors.ts';
import { Fetcher, isSuccess } from '../../common/http/fetcher.ts';
import { fetchWithRedirects } from '../../common/http/redirects.ts';
import { isSupportedNatsVersion, MIN_NATS_VERSION } from '../../runtime/state/nats-version.ts';

const run = promisify(execFile);

const NAME = 'nats-server';
const RELEASE = 'v2.15.4';
export const RELEASE_NAME = `${NAME}-${RELEASE}-${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
const RELEASES_URL = 'https://github.com/nats-io/nats-server/releases/download';
const DOWNLOAD_TIMEOUT_MS = 300_000;

/** The path of a supported nats-server: an installed one, or else one that it downloads into the user's cache. */
export async function findNatsServer(onDownload: () => void = () => {}): Promise<string> {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'kachi');
  const directories = [...(process.env.PATH ?? '').split(delimiter).filter(Boolean), '/usr/sbin', cache];
  for (const path of directories.map((directory) => join(directory, NAME))) if (await isSupported(path)) return path;

  onDownload();
  let tempDirectory: string | undefined;
  try {
    mkdirSync(cache, { recursive: true });
    tempDirectory = mkdtempSync(join(cache, 'download-'));
    const packaged = existsSync('/usr/bin/apt-get') ? await unpackDebianPackage(tempDirectory) : undefined;
    renameSync(packaged ?? (await unpackRelease(tempDirectory)), join(cache, NAME));
    return join(cache, NAME);
  } catch (cause) {
    const advice = `Install nats-server ${MIN_NATS_VERSION} or later on PATH, or name a running one under nats.servers`;
    throw new KachiError('failed', `Cannot get nats-server: ${getErrorMessage(cause).trim()}. ${advice}.`, { cause });
  } finally {
    if (tempDirectory) rmSync(tempDirectory, { recursive: true, force: true });
  }
}

/** False also for a program that does not run on this system. */
async function isSupported(path: string): Promise<boolean> {
  if (!existsSync(path)) return false;
  const { stdout } = await run(path, ['--version']).catch(() => ({ stdout: '' }));
  return isSupportedNatsVersion(/\d\S*/.exec(stdout)?.[0] ?? '');
}

/** With private lists and cache, apt needs no root and still checks signatures. Older releases have no package. */
async function unpackDebianPackage(tempDirectory: string): Promise<string | undefined> {
  for (const directory of ['lists', 'cache/archives'])
    mkdirSync(join(tempDirectory, directory, 'partial'), { recursive: true });
  const options = [`Dir::State::Lists=${join(tempDirectory, 'lists')}`, `Dir::Cache=${join(tempDirectory, 'cache')}`];
  // apt reads only the lower-case variables.
  const { HTTP_PROXY, HTTPS_PROXY, NO_PROXY } = process.env;
  const env = { http_proxy: HTTP_PROXY, https_proxy: HTTPS_PROXY, no_proxy: NO_PROXY, ...process.env };
  const runApt = (...args: string[]): Promise<string> =>
    run('apt-get', ['-qq', ...options.flatMap((option) => ['-o', option]), ...args], {
      cwd: tempDirectory,
      env,
      timeout: DOWNLOAD_TIMEOUT_MS,
    }).then(
      ({ stdout }) => stdout,
      () => '',
    );
  const unpack = async (): Promise<string | undefined> => {
    // One unreachable source fails the update, but the lists of the others are still good.
    await runApt('update');
    await runApt('download', NAME);
    const archive = readdirSync(tempDirectory).find((name) => name.endsWith('.deb'));
    if (!archive) return undefined;
    await run('dpkg', ['-x', archive, 'unpacked'], { cwd: tempDirectory });
    rmSync(join(tempDirectory, archive));
    const path = join(tempDirectory, 'unpacked/usr/sbin', NAME);
    return (await isSupported(path)) ? path : undefined;
  };
  const packagedPath = await unpack();
  if (packagedPath) return packagedPath;

  // The packages of Debian 12 and 13 are too old. Debian 14's is on the same mirror, and runs on both.
  const [mirror] = (await runApt('indextargets', '--format', '$(REPO_URI)', 'Label: Debian')).split('\n');
  if (!mirror) return undefined;
  const sources = join(tempDirectory, 'sources.list');
  writeFileSync(sources, `deb ${mirror} forky main\n`);
  options.push(`Dir::Etc::SourceList=${sources}`, 'Dir::Etc::SourceParts=-');
  return unpack();
}

/** Downloads the official release into `tempDirectory`, and verifies it against the published SHA-256 sums. */
export async function unpackRelease(tempDirectory: string, releasesUrl = RELEASES_URL): Promise<string> {
  const fetcher = new Fetcher();
  // The release redirects to a storage host, whose name perhaps only a proxy can resolve.
  const options = { addressPolicy: { origins: { has: () => true }, ranges: [] }, timeoutMs: DOWNLOAD_TIMEOUT_MS };
  const download = async (file: string): Promise<Buffer> => {
    const url = `${releasesUrl}/${RELEASE}/${file}`;
    const response = await fetchWithRedirects({ url, headers: { accept: '*/*' }, ...options }, (hop) =>
      fetcher.fetch(hop),
    );
    if (!isSuccess(response)) throw new Error(`${url} answered HTTP ${response.status}`);
    return response.body;
  };
  const file = `${RELEASE_NAME}.tar.gz`;
  const [sums, archive] = await Promise.all([download('SHA256SUMS'), download(file)]).finally(() => fetcher.close());
  const published = sums
    .toString()
    .split('\n')
    .find((line) => line.trimEnd().endsWith(file));
  if (!published?.startsWith(hash('sha256', archive)))
    throw new Error(`${file} does not match its published SHA-256 sum`);
  writeFileSync(join(tempDirectory, file), archive);
  await run('tar', ['-xzf', file], { cwd: tempDirectory });
  return join(tempDirectory, RELEASE_NAME, NAME);
}
