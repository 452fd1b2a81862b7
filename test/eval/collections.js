import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';

const readLines = (path) => readFileSync(path, 'utf8').split(/\r?\n/).filter(Boolean);
const isCollection = (directory) => existsSync(join(directory, 'qrels.tsv'));

/** The collections in BEIR form in a directory, in its `relevance` directory, or that the directory itself is. */
export function findCollections(directory) {
  if (isCollection(directory)) return [directory];
  if (existsSync(join(directory, 'relevance'))) return findCollections(join(directory, 'relevance'));
  return readdirSync(directory)
    .map((name) => join(directory, name))
    .filter(isCollection);
}

/** Pages to import, and the queries that have a relevant page, each with the grades by URL. */
export function readCollection(directory) {
  const readRecords = (name) => readLines(join(directory, name)).map((line) => JSON.parse(line));
  const documents = readRecords('corpus.jsonl');
  // A page's URL holds only its number, so that an id that is made of words cannot help it rank.
  const urls = new Map(documents.map(({ _id }, number) => [String(_id), `http://eval.example/?${number}`]));
  const grades = new Map();
  for (const line of readLines(join(directory, 'qrels.tsv'))) {
    const [query, document, grade] = line.split('\t');
    if (!(Number(grade) > 0)) continue;
    if (!grades.has(query)) grades.set(query, new Map());
    grades.get(query).set(urls.get(document) ?? document, Number(grade));
  }
  const queries = readRecords('queries.jsonl').flatMap(({ _id, text }) =>
    grades.has(String(_id)) ? { text, grades: grades.get(String(_id)) } : [],
  );
  return {
    name: basename(directory),
    language: queries.filter(({ text }) => /[가-힣]/.test(text)).length * 2 > queries.length ? 'Korean' : 'English',
    pages: documents.map(({ _id, title, text }) => ({ url: urls.get(String(_id)), title, text })),
    queries,
  };
}

/** nDCG@10 as trec_eval defines it: the gain is the grade itself. */
export function computeNdcg(urls, grades) {
  const computeDcg = (gains) => gains.slice(0, 10).reduce((sum, gain, rank) => sum + gain / Math.log2(rank + 2), 0);
  return computeDcg(urls.map((url) => grades.get(url) ?? 0)) / computeDcg([...grades.values()].sort((a, b) => b - a));
}

export const computeMean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
