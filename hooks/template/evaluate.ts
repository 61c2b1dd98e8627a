import { checkBytes, TEMPLATE_LIMITS } from './budget.ts';
import { toText } from './bytes.ts';
import { type Argument, Call, type Environment } from './call.ts';
import { cite, Excess, fail, Failure } from './failure.ts';
import { functionNamed } from './functions/library.ts';
import type { Command, Operand, Pipeline } from './syntax/tree.ts';
import { Absent, Dict, isTrue, Struct, type Value } from './value.ts';

interface Variable {
  name: string;
  value: Value;
}

const STEPS_PER_CALL = 8;
const TESTS = new Set(['all', 'and', 'any', 'coalesce', 'default', 'empty', 'not', 'or']);

export const present = (value: Value): Value => (value instanceof Absent ? fail(value.complaint) : value);

function fieldOf(value: Value, name: string): Value {
  if (value instanceof Absent) return value;
  const members = value instanceof Dict ? value.entries : value instanceof Struct ? value.fields : undefined;
  const found = members?.get(name);
  if (found !== undefined) return found;
  const cited = cite(toText(name));
  if (!members) return fail(`cannot read ${cited} from something that has no keys or fields`);
  const complaint = `${value instanceof Dict ? 'key' : 'field'} ${cited} is missing`;
  return value instanceof Dict && value.zero ? new Absent(complaint) : fail(complaint);
}

/** Computes pipelines. */
export class Evaluator {
  /** The offset of what is being evaluated, for failures that have none of their own. */
  at = 0;
  variables: Variable[] = [];
  #depth = 0;
  readonly #environment: Environment;

  constructor(environment: Environment) {
    this.#environment = environment;
  }

  descend(): void {
    const limit = TEMPLATE_LIMITS.runDepth;
    if (++this.#depth > limit) throw new Excess(`templates and blocks call each other more than ${limit} deep`);
  }

  ascend(): void {
    this.#depth--;
  }

  variable(name: string): Variable {
    const index = this.variables.findLastIndex((variable) => variable.name === name);
    this.#environment.budget.spend((this.variables.length - index) * (0.5 + name.length / 256));
    return this.variables[index] ?? fail(`${cite(name)} is not declared`);
  }

  pipeline({ commands, variables, assigns }: Pipeline, dot: Value): Value {
    let piped: Argument | undefined;
    for (const command of commands) {
      piped = { value: this.#command(command, dot, piped), isLiteral: false };
      piped.isLiteral = command.head.kind === 'constant' && typeof piped.value === 'string';
    }
    const value = piped?.value ?? null;
    for (const name of variables) {
      if (assigns) this.variable(name).value = value;
      else this.variables.push({ name, value });
    }
    return value;
  }

  #command({ head, args }: Command, dot: Value, piped: Argument | undefined): Value {
    if (head.kind === 'function') return this.#call(head.name, head.at, args, dot, piped);
    if (piped || args.length > 0) fail('only a function takes arguments', head.at);
    if (head.kind === 'constant' && head.value === null) fail('nil can only be an argument', head.at);
    return this.#operand(head, dot);
  }

  #operand(operand: Operand, dot: Value): Value {
    this.at = operand.at;
    this.#environment.budget.spend(2);
    switch (operand.kind) {
      case 'constant':
        return operand.value;
      case 'overflow':
        return fail('the number is too large for an int');
      case 'dot':
        return dot;
      case 'variable':
        return this.variable(operand.name).value;
      case 'function':
        return this.#call(operand.name, operand.at, [], dot, undefined);
      case 'group':
        return this.pipeline(operand.pipeline, dot);
      case 'fields': {
        const start = this.#operand(operand.of, dot);
        this.at = operand.at;
        for (const name of operand.names) this.#environment.budget.spend(1 + name.length / 64);
        return operand.names.reduce(fieldOf, start);
      }
    }
  }

  #call(name: string, at: number, operands: Operand[], dot: Value, piped: Argument | undefined): Value {
    const { budget } = this.#environment;
    const { least, most, run } = functionNamed(name, at);
    const count = operands.length + (piped ? 1 : 0);
    if (count < least || count > most) {
      fail(
        `${name} takes ${most > least ? 'at least ' : ''}${least} argument${least === 1 ? '' : 's'}, not ${count}`,
        at,
      );
    }
    const decisive = name === 'or' ? true : name === 'and' ? false : undefined;
    const args: Argument[] = [];
    for (const operand of operands) {
      const value = this.#operand(operand, dot);
      if (decisive !== undefined && isTrue(value) === decisive) return value;
      args.push({ value, isLiteral: operand.kind === 'constant' });
    }
    if (piped) args.push(piped);
    this.at = at;
    budget.spend(STEPS_PER_CALL);
    if (!TESTS.has(name)) for (const { value } of args) present(value);
    for (const { value } of args) if (typeof value === 'string') budget.copy(value.length);
    try {
      const result = run(new Call(args, this.#environment));
      if (typeof result === 'string') {
        checkBytes(result.length);
        budget.copy(result.length);
      }
      return result;
    } catch (error) {
      throw error instanceof Failure ? new Failure(`${name}: ${error.message}`, at) : error;
    }
  }
}
