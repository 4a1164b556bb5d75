"""From runs to results: alignment, comparisons, gates and the other questions. It knows no tool and no file."""
