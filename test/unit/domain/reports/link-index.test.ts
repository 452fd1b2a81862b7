import { expect, test } from 'vitest';
import { packDocument } from '../../../../actors/common/document/document.ts';
import { findLocalBacklinks } from '../../../../actors/domain/reports/backlinks.ts';
import { LinkIndex } from '../../../../actors/domain/reports/link-index.ts';
import { DomainStore } from '../../../../actors/domain/store/store.ts';
import { createTempDirectory, registerCleanup } from '../../../support/temporary.ts';

const DOMAINS = ['a.example', 'b.example'];
const createUrl = (number) => `http://${DOMAINS[number % 2]}/${number}`;

test('the link index agrees with a naive model through changes, removals and restarts', async () => {
  const store = await DomainStore.open(createTempDirectory(), {
    dedicated: false,
    onFailure: expect.unreachable,
    getTime: Date.now,
  });
  registerCleanup(() => store.close());
  await store.updateDomains(DOMAINS.map((domain) => [domain, { epoch: 1 }]));
  let seed = 7;
  const random = (bound) => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed % bound;
  };
  const model = new Map();
  const findInlinks = async (request) =>
    (await findLocalBacklinks(store, { pages: [], aliases: [], limit: 1e6, ...request })).links
      .map(({ from, anchor }) => `${from} ${anchor}`)
      .sort();
  const findExpectedInlinks = (isIncluded) =>
    [...model]
      .flatMap(([from, links]) => links.filter(([to]) => isIncluded(from, to)).map(([, anchor]) => `${from} ${anchor}`))
      .sort();

  for (const changes of [1500, 3, 40, 900]) {
    const urls = Array.from({ length: changes }, () => createUrl(100 + random(2000)));
    await store.transact(async (transaction) => {
      await transaction.loadRecords(urls);
      for (const url of urls) {
        const links = [...new Set([random(12), random(12), random(12)])].map((to) => [
          createUrl(to),
          `t${random(2)}`,
          true,
        ]);
        model.set(url, random(5) === 0 ? [] : links);
        if (model.get(url).length === 0) transaction.deletePage(url);
        else transaction.indexPageIfChanged(url, packDocument({ title: '', text: '', links }));
      }
    });
    await (await LinkIndex.open(store)).catchUp();
    for (let number = 0; number < 12; number++) {
      expect(await findInlinks({ pages: [createUrl(number)] })).toEqual(
        findExpectedInlinks((_, to) => to === createUrl(number)),
      );
    }
    expect(await findInlinks({ site: 'a.example' })).toEqual(
      findExpectedInlinks((from, to) => from.includes('b.example') && to.includes('a.example')),
    );
  }

  store.domains.delete('b.example');
  expect(await findInlinks({ pages: [createUrl(0)] })).toEqual(
    findExpectedInlinks((from, to) => to === createUrl(0) && from.includes('a.example')),
  );
});
