const splitWords = (words: string): string[] => words.trim().split(/\s+/);
const combineAll = (heads: string[], tails: string[]): string[] =>
  heads.flatMap((head) => tails.map((tail) => head + tail));

const CASE_PARTICLES = splitWords(
  '에서 에게 으로 에게서 으로서 으로써 로부터 으로부터 에서부터 부터 까지 처럼 보다 만큼 한테 께서',
);
const AUXILIARY_PARTICLES = ['', ...splitWords('는 은 도 만 의')];

/** What follows a noun that is used as a verb, with 하다 or 되다. */
const VERB_FORMS = splitWords(`
  하다 한다 하는 하고 하여 하며 하면 하기 하게 하지 하도록 하거나 하려면 하려고 하려는 하면서 하지만 하므로 하는데 하는지
  하였다 하였고 하였으며 하였습니다 하세요 하십시오 하시오 하나요 합니다 합니까 했다 했고 했던 했으며 했으나 했지만 했는가
  했나요 했습니다 해야 해서 되다 된다 되는 되고 되어 되며 되면 되기 되지 되도록 되었다 되었고 되었으며 되었습니다 되나요
  됩니다 됐다 시키는 시킨다`);
const COPULAS = splitWords(
  '입니다 입니까 이었다 이었던 이라는 이라고 이라면 이므로 이지만 인가요 였습니다 적인 적으로 적이다',
);
const PLURALS = combineAll(['들'], splitWords('이 은 을 의 에 과 도 에게 에서 로'));

/** Particles and endings that no noun ends in, which are stripped without calling the tagger. */
export const UNAMBIGUOUS_ENDINGS = [
  ...combineAll(CASE_PARTICLES, AUXILIARY_PARTICLES),
  ...VERB_FORMS,
  ...COPULAS,
  ...PLURALS,
  ...splitWords('를 에는 에도 와의 와는'),
];

/** All endings, including those that are also the last syllable of a noun, as in 회의, 결과 and 도로. */
export const ENDINGS = [
  ...UNAMBIGUOUS_ENDINGS,
  ...splitWords(`
    은 는 이 가 을 의 에 와 과 도 로 만 나 란 야 랑 들 이나 이란 이랑 이든 이다 이며 이고 이면 인 인가 인지 일 임 였다
    라는 라고 로는 로도 로의 로서 로써 로만 과의 과는 과도 와도 에만 에의 만을 만이 만의 만으로 마다 조차 밖에
    하 한 할 함 해 된 될 됨`),
];
