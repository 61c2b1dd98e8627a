// `kubectl hsm get` beside `kubectl get secret`, each from its start to its exit.
import { percentile } from './figures.ts';

const SAMPLES = 31;

export async function commandTimes(stack) {
  await stack.deliver('default/timed', { key: 'value' });
  const commands = ['get secret timed', 'hsm get default/timed'];
  const times = commands.map(() => []);
  for (let sample = 0; sample < SAMPLES; sample++)
    for (const [at, command] of commands.entries()) {
      const began = performance.now();
      await stack.kubectl(command);
      times[at].push(performance.now() - began);
    }
  const [theirs, ours] = times.map((each) => percentile(each, 0.5));
  return {
    '`kubectl get secret`, ms': theirs.toFixed(0),
    '`kubectl hsm get`, ms': ours.toFixed(0),
    'The ratio': (ours / theirs).toFixed(1),
  };
}
