import { cpSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { Database, WriteBatch } from '../../../actors/common/storage/database.ts';
import { DamagedDatabaseError } from '../../../actors/common/storage/rocksdb.ts';
import { createSeededRandom } from '../../support/generators/random.js';
import { createTempDirectory } from '../../support/temporary.ts';

const expected = new Map();
const original = createTempDirectory();

// Leaves table files, blob files and a write-ahead log that all hold synced rows.
beforeAll(async () => {
  const database = await Database.open(original, 1);
  for (let round = 0; round < 5; round++) {
    const batch = new WriteBatch();
    for (let row = 0; row < 20; row++) {
      expected.set(`${round}-${row}`, `value ${row} `.repeat(row % 5 === 0 ? 300 : 3));
      batch.put(`row ${round}-${row}`, expected.get(`${round}-${row}`));
    }
    await database.write(batch);
    await database.sync();
    if (round < 3) await database.flush();
  }
  await database.close();
});

function copyDatabase() {
  const directory = createTempDirectory();
  cpSync(original, directory, { recursive: true });
  return directory;
}

const listDataFiles = (directory) => readdirSync(directory).filter((name) => /\.(sst|blob)$/.test(name));

const DAMAGE = {
  'a flipped bit': (path, offset) =>
    writeFileSync(
      path,
      readFileSync(path).map((byte, index) => (index === offset ? byte ^ (1 << (offset % 8)) : byte)),
    ),
  'a truncation': truncateSync,
  'a deletion': (path) => rmSync(path),
};

test.each(Object.keys(DAMAGE))('after %s in any file, a database is intact or reports damage', async (kind) => {
  const random = createSeededRandom(14);
  const names = readdirSync(original).filter((name) => !name.startsWith('LO'));
  let detectedCount = 0;
  for (const name of names.flatMap((name) => Array(kind === 'a deletion' ? 1 : 3).fill(name))) {
    const directory = copyDatabase();
    const offset = Math.floor(random() * statSync(join(directory, name)).size);
    DAMAGE[kind](join(directory, name), offset);
    const filesBefore = listDataFiles(directory);
    const database = await Database.open(directory, 1).catch((error) => error);
    const result =
      database instanceof Error
        ? database
        : await database
            .getAll('row ')
            .finally(() => database.close())
            .catch((error) => error);
    if (!(result instanceof Error)) {
      expect(result, `${name} at ${offset}`).toEqual(expected);
      continue;
    }
    detectedCount++;
    expect(result, `${name} at ${offset}: ${result.message}`).toBeInstanceOf(DamagedDatabaseError);
    await expect(Database.open(directory, 1)).rejects.toBeInstanceOf(DamagedDatabaseError);
    // Damage in a table or blob file shows only when it is read, and RocksDB may have compacted the other files by then.
    if (!/\.(sst|blob)$/.test(name)) expect(listDataFiles(directory)).toEqual(filesBefore);
  }
  expect(detectedCount).toBeGreaterThan(5);
});

test('a database that is already open is reported as unavailable, not damaged', async () => {
  const directory = copyDatabase();
  const database = await Database.open(directory, 1);
  await expect(Database.open(directory, 1)).rejects.toMatchObject({ code: 'unavailable' });
  await database.close();
});
