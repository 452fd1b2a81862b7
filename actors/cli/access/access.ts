import { withCluster } from '../connection.ts';
import { type GlobalOptions, splitNames } from '../context.ts';
import { warnRootPageTarget } from '../crawl/options.ts';
import { formatCount, formatTable, formatTime, printJson, printLine, printStderr, sanitizeText } from '../terminal.ts';

export async function createKey(name: string, options: GlobalOptions & { collections: string }): Promise<void> {
  const collections = splitNames([options.collections]) ?? [];
  const created = await withCluster(options, [], (client) => client.createKey({ name, collections }));
  if (options.json) return printJson(created);
  printLine(created.key);
  const readable = [...created.collections, 'the public collections'].join(', ');
  printStderr(`The key "${created.name}" reads ${readable}. Save it now: it cannot be shown again.`);
}

export async function listKeys(options: GlobalOptions): Promise<void> {
  const { keys } = await withCluster(options, [], (client) => client.listKeys({}));
  if (options.json) return printJson(keys);
  if (keys.length === 0)
    return printStderr('There are no keys. Create one with "kachi key create NAME --collections private".');
  const rows = keys.map(({ name, collections, createdAt }) => [name, collections.join(','), formatTime(createdAt)]);
  printLine(formatTable([['NAME', 'COLLECTIONS', 'CREATED'], ...rows]));
}

export async function revokeKey(name: string, options: GlobalOptions): Promise<void> {
  const revoked = await withCluster(options, [], (client) => client.revokeKey({ name }));
  if (options.json) printJson(revoked);
  else printLine(sanitizeText(`Revoked the key "${revoked.name}".`));
}

export async function rotateToken(options: GlobalOptions): Promise<void> {
  const rotated = await withCluster(options, [], (client) => client.rotateToken({}));
  if (options.json) return printJson(rotated);
  printLine(rotated.token);
  printStderr("The old token and the operator's sessions no longer work.");
}

export async function listCollections(options: GlobalOptions): Promise<void> {
  const collections = await withCluster(options, [], async (client) => {
    const countPages = async (name: string): Promise<number> =>
      (await client.search(`collection:${name}`, { engines: ['local'], limit: 0, count: true, duplicates: true }))
        .total;
    const { collections: listed } = await client.listCollections({});
    return Promise.all(listed.map(async (collection) => ({ ...collection, pages: await countPages(collection.name) })));
  });
  if (options.json) return printJson(collections);
  const rows = collections.map(({ name, access, pages }) => [name, access, pages.toLocaleString('en')]);
  printLine(formatTable([['NAME', 'ACCESS', 'PAGES'], ...rows]));
}

export async function moveToCollection(target: string, collection: string, options: GlobalOptions): Promise<void> {
  const reply = await withCluster(options, ['domain'], (client) => client.moveToCollection({ target, collection }));
  if (options.json) printJson(reply);
  else {
    const source = reply.sites ? ` of ${reply.sites.join(', ')}` : '';
    printLine(sanitizeText(`Moved ${formatCount(reply.moved, 'page')}${source} to the collection "${collection}".`));
  }
  warnRootPageTarget(target);
}
