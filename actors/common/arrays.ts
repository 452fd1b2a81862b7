export function sumBy<T>(items: Iterable<T>, getAmount: (item: T) => number): number {
  let sum = 0;
  for (const item of items) sum += getAmount(item);
  return sum;
}

/** Returns `array` if it has capacity for `length` values, or else a copy of at least twice the size. */
export function ensureCapacity<Values extends Int32Array | Uint16Array>(array: Values, length: number): Values {
  if (length <= array.length) return array;
  const larger = new (array.constructor as new (length: number) => Values)(Math.max(length, array.length * 2));
  larger.set(array);
  return larger;
}

/** The index of the last value that is at most `target` in a sorted list, or -1. */
export function findFloorIndex<T extends number | string>(sorted: ArrayLike<T>, target: T): number {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] <= target) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}
