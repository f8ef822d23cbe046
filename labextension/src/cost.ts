/** The status bar's item: what the runs shown in the active notebook have cost. */

import { isCodeCellModel } from '@jupyterlab/cells';
import { INotebookModel, INotebookTracker } from '@jupyterlab/notebook';
import { Widget } from '@lumino/widgets';

/** What the kernel writes in the metadata of each run's output. Null is for unknown. */
type Paid = { run?: string; dollars: number | null; read: number | null; prompt: number };

const BETWEEN_UPDATES = 250; // milliseconds

/** Return each run once, though a copy of a cell has its outputs too. */
function runs(model: INotebookModel): Paid[] {
  const found = new Map<string | Paid, Paid>();
  for (const cell of [...model.cells].filter(isCodeCellModel)) {
    for (let index = 0; index < cell.outputs.length; index++) {
      const paid = cell.outputs.get(index).metadata['ctx_magic'] as Paid | undefined;
      // A copy that was made in mid-run knows only a part of the cost.
      if (paid && paid.prompt >= (found.get(paid.run ?? paid)?.prompt ?? 0)) {
        found.set(paid.run ?? paid, paid);
      }
    }
  }
  return [...found.values()];
}

function describe(all: Paid[]): string {
  const sum = (key: keyof Paid): number => all.reduce((total, run) => total + +(run[key] ?? 0), 0);
  const known = (key: keyof Paid): boolean => all.every(run => run[key] !== null);
  const dollars = sum('dollars');
  const amount = `$${dollars.toFixed(dollars > 0 && dollars < 0.1 ? 3 : 2)}`;
  const cost = known('dollars') ? amount : dollars ? `over ${amount}` : 'cost unknown';
  const share = Math.round((100 * sum('read')) / sum('prompt'));
  return `Agent: ${cost}${known('read') && sum('prompt') ? ` · cache ${share}%` : ''}`;
}

export class Cost extends Widget {
  private timer?: number;

  constructor(private tracker: INotebookTracker) {
    super();
    this.addClass('jp-StatusBar-TextItem');
    this.addClass('ctx-cost');
    this.node.title = 'Paid for the agent runs shown in this notebook. Replays are free.';
    tracker.currentChanged.connect(this.soon, this);
    tracker.widgetAdded.connect((_, panel) => panel.model?.contentChanged.connect(this.soon, this));
  }

  private soon(): void {
    this.timer ??= window.setTimeout(() => {
      this.timer = undefined;
      const model = this.tracker.currentWidget?.model;
      const all = model ? runs(model) : [];
      this.node.textContent = all.length ? describe(all) : '';
    }, BETWEEN_UPDATES);
  }
}
