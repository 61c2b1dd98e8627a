const SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400 };

/** Such as `30d` or `1h30m`. It is never zero. */
export const DURATION = /^[1-9][0-9]{0,4}[smhd]([0-9]{1,5}[smhd]){0,3}$/;

export const millisecondsOf = (duration: string): number =>
  [...duration.matchAll(/(\d+)(\w)/g)].reduce(
    (sum, [, count, unit = '']) => sum + 1000 * Number(count) * (SECONDS[unit] ?? 0),
    0,
  );
