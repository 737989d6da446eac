"""Text in, structure out. Nothing here touches a store or a clock."""
