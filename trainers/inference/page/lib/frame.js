// The special tokens around one text or two, and the segment of each position. Follows trainers/tasks/featurizers/tokens.py.

export function createFrame(parts) {
  return {
    specialTokens: parts.filter((part) => "id" in part).length,
    textStart: parts.findIndex((part) => part.text === 0),
    /** Return the model's row for the token ids of each text. */
    around(...texts) {
      const placed = parts.map((part) => ("id" in part ? [part.id] : texts[part.text]));
      const ids = placed.flat();
      return {
        input_ids: ids,
        attention_mask: ids.map(() => 1),
        token_type_ids: placed.flatMap((some, at) => some.map(() => parts[at].segment)),
      };
    },
  };
}
